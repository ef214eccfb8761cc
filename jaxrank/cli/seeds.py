"""Seeds from the command line and from files."""

import re
from argparse import Namespace
from dataclasses import fields

from jaxrank.files.options import Options
from jaxrank.graphs.labels import Labels


def chosen_seeds(
    arguments: Namespace, labels: Labels, notes: list[str], side: str = ""
) -> dict[str, float] | None:
    """The weights from --seed and --seeds, or their like for the `side` "row_" or "col_".

    It is None if no seed was asked for. How they were understood is added to `notes`.
    """
    given, flag = vars(arguments), f"--{side.replace('_', '-')}seed"
    lists = {flag: [_weighted(flag, x, labels) for x in given.get(f"{side}seed") or ()]}
    if (path := given[f"{side}seeds"]) is not None:
        from jaxrank.files.seeds import read_seeds

        lists[str(path)], summary = read_seeds(
            path, labels, _options(arguments), given["seeds_column"]
        )
        notes.append(f"{path}: {', '.join(summary)}")

    seeds: dict[str, float] = {}
    for where, entries in lists.items():
        names = [label for label, _ in entries]
        labels.positions(where, names, arguments.skip_unknown, "--skip-unknown")
        if unknown := {label for label in names if label not in labels}:
            notes.append(f"{where}: {len(unknown):,} not in the graph, and skipped")
        for label, weight in entries:
            if label in labels and seeds.setdefault(label, weight) != weight:
                raise ValueError(f"{where} gives {label!r} a second, different weight")
    if (lists[flag] or path is not None) and not any(seeds.values()):
        raise ValueError("no seed has a weight above 0")
    return seeds or None


def _options(arguments: Namespace) -> Options:
    given = {x.name: vars(arguments).get(f"seeds_{x.name}") for x in fields(Options)}
    given |= {"encoding": given["encoding"] or arguments.encoding}
    given |= {"as_flags": True, "flag_prefix": "seeds-"}
    return Options(**{name: value for name, value in given.items() if value is not None})


def _weighted(flag: str, text: str, labels: Labels) -> tuple[str, float]:
    """A label may hold an equals sign itself, so the whole is tried first."""
    label, _, weight = (part.strip() for part in text.rpartition("="))
    if text.strip() in labels or not label:
        return text.strip(), 1
    if re.fullmatch(r"\+?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", weight):
        return label, float(weight)
    if label in labels:
        raise ValueError(f"{flag} gives {label!r} the weight {weight!r}, not a number of 0 or more")
    return text.strip(), 1
