"""Our figures beside the authors' released files."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, triu

from experiments.datasets import data_file
from experiments.npf.inputs import Proteins, rows_of
from experiments.npf.similarity import Similarities

SIMILARITIES = ("Co-Neighbor_Biogrid.txt", "Co-Domain_Biogrid.txt", "Co-Complex_Biogrid.txt")


class Comparison(NamedTuple):
    file: str
    released: int  # pairs or modules
    ours: int
    shared: int  # pairs in both, or modules with the same members
    largest_error: float = np.nan


def compare(
    proteins: Proteins, similar: Similarities, network: csr_array, modules: Any
) -> Iterator[Comparison]:
    """The similarities and the network are variant F's, and the modules variant P's."""
    index = {name: i for i, name in enumerate(proteins.names)}
    for name, ours in zip([*SIMILARITIES, "Network_PN.txt"], [*similar, network], strict=True):
        a, b, theirs = zip(*(row for _, row in rows_of(data_file(f"npf/{name}"))), strict=True)
        found = ours[[index[x] for x in a], [index[x] for x in b]]
        error = np.abs(found - np.array(theirs, float)).max()
        yield Comparison(name, len(theirs), triu(ours).nnz, int((found > 0).sum()), error)

    name, annotated = "Functional Modules.txt", np.array(proteins.names)[proteins.annotated]
    _, *rows = (row for _, row in rows_of(data_file(f"npf/{name}")))
    same = sum(
        set(annotated[modules[index[seed]] > 0]) == set(members.split(","))
        for seed, *_, members in rows
    )
    yield Comparison(name, len(rows), int(modules[proteins.annotated].any(axis=1).sum()), same)
