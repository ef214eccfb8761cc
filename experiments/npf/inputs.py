"""The four input files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from experiments.datasets import data_file

RELEASED = {
    "interactions": "Biogrid_2017.txt",
    "domains": "Domain.txt",
    "complexes": "Know_complexes.txt",
    "annotations": "GO_P.txt",
}
Pairs = Sequence[tuple[str, str]]


class Proteins(NamedTuple):
    """Each matrix has a row for each protein, and is 1 where they are linked."""

    names: list[str]  # sorted without regard to case
    interactions: csr_array
    mentions: Any  # the lines of the interactions that name each protein, repeats included
    domains: csr_array
    complexes: csr_array
    annotations: csr_array
    terms: list[str]

    @property
    def annotated(self) -> Any:
        return np.flatnonzero(self.annotations.sum(axis=1))

    @property
    def labels(self) -> Any:
        """Annotated proteins × terms."""
        return self.annotations[self.annotated].toarray()


def released_proteins() -> Proteins:
    paths = {kind: data_file(f"npf/{name}") for kind, name in RELEASED.items()}
    return read_proteins(**paths, empty_name_is_protein=True)


def read_proteins(
    interactions: Path,
    domains: Path,
    complexes: Path,
    annotations: Path,
    empty_name_is_protein: bool = False,
) -> Proteins:
    """Only proteins with an interaction are kept."""
    pairs = _pairs(interactions, "protein", empty_name_is_protein)
    names = sorted({name for pair in pairs for name in pair}, key=lambda x: (x.upper(), x))
    index = {name: i for i, name in enumerate(names)}
    a, b = np.array([(index[a], index[b]) for a, b in pairs]).T
    apart = a != b
    ends = np.r_[a[apart], b[apart]], np.r_[b[apart], a[apart]]
    links = csr_array((np.ones(len(ends[0])), ends), shape=(len(names),) * 2).sign()
    mentions = np.bincount(np.r_[a, b[apart]], minlength=len(names))

    def membership(path: Path, pairs: Pairs) -> tuple[csr_array, list[str]]:
        kept = [(index[protein], group) for protein, group in pairs if protein in index]
        if not kept:
            raise ValueError(f"{path} names no protein of {interactions}")
        groups, columns = np.unique([group for _, group in kept], return_inverse=True)
        entries = np.ones(len(kept)), ([row for row, _ in kept], columns)
        return csr_array(entries, shape=(len(names), len(groups))).sign(), groups.tolist()

    return Proteins(
        names,
        links,
        mentions,
        membership(domains, _pairs(domains, "domain"))[0],
        membership(complexes, _members(complexes))[0],
        *membership(annotations, _pairs(annotations, "term")),
    )


def rows_of(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The number and the fields of each line that is not empty."""
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text: {error}") from error
    for number, line in enumerate(lines, 1):
        if line.strip():
            yield number, [field.strip() for field in line.split("\t")]


def _pairs(path: Path, second: str, may_be_empty: bool = False) -> Pairs:
    pairs = []
    for number, fields in rows_of(path):
        if len(fields) < 2 or any(fields[2:]) or not fields[0] or not (fields[1] or may_be_empty):
            raise ValueError(
                f"{path}, line {number}: expected a protein, a tab and a {second}, "
                f"not {fields!r:.80}"
            )
        pairs.append((fields[0], fields[1]))
    if not pairs:
        raise ValueError(f"{path} is empty")
    return pairs


def _members(path: Path) -> Pairs:
    """A complex is a line of `Complex`, its id and its size, and then one member a line."""
    sizes, members, header = dict[int, int](), dict[int, list[str]](), None
    for number, fields in rows_of(path):
        fields = [field for field in fields if field]
        if fields[0].casefold() == "complex" and len(fields) == 3 and fields[2].isdecimal():
            header, sizes[number], members[number] = number, int(fields[2]), []
        elif header is not None and len(fields) == 1:
            members[header].append(fields[0])
        else:
            raise ValueError(
                f"{path}, line {number}: expected Complex, an id and a size, split by tabs, or one "
                f"member of the complex above, not {fields!r:.80}"
            )
    for number, size in sizes.items():
        if len(members[number]) != size:
            raise ValueError(
                f"{path}, line {number}: the complex has size {size}, and "
                f"{len(members[number])} members"
            )
    return [(protein, str(number)) for number, group in members.items() for protein in group]
