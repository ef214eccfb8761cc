"""Seeds from the command line and from files."""

import re
from collections.abc import Iterable
from pathlib import Path

from jaxrank.files.layout import cells_of
from jaxrank.files.options import Options
from jaxrank.files.text import decode, lines_of, read_bytes
from jaxrank.files.vocabulary import key
from jaxrank.labels import Labels

HEADERS = {"node", "label", "seed", "seeds", "id", "name", "gene", "protein", "user", "item"}


def read_seeds(
    labels: Labels, flag: str, given: Iterable[str] | None, path: Path | None, encoding: str
) -> dict[str, float] | None:
    """Each seed's weight, or None if none was asked for."""
    entries = [(flag, text.strip(), text.rsplit("=", 1)) for text in given or ()]
    if path is not None:
        entries += _file_entries(path, labels, encoding)
    seeds: dict[str, float] = {}
    for where, whole, parts in entries:
        label, weight = _weighted(where, whole, [x.strip() for x in parts], labels)
        labels.positions(where, [label])
        if seeds.setdefault(label, weight) != weight:
            raise ValueError(f"{where} gives {label!r} a second, different weight")
    if seeds and not any(seeds.values()):
        raise ValueError("every seed's weight is 0")
    return seeds or None


def _file_entries(path: Path, labels: Labels, encoding: str) -> list[tuple[str, str, list[str]]]:
    try:
        text = decode(read_bytes(path), Options(encoding=encoding, as_flags=True))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    entries: list[tuple[str, str, list[str]]] = []
    for number, _, line in lines_of(text):
        bare = re.sub(r'"[^"]*"', "", line := line.strip())
        cells = cells_of(line, next((d for d in "\t;,= " if d in bare), ","))
        while cells and not cells[-1]:
            cells.pop()
        if not cells:
            continue
        is_aside = line.startswith("# ") or (not entries and key(cells[0]) in HEADERS)
        if not is_aside or line in labels or cells[0] in labels:
            entries.append((f"{path}, line {number},", line, cells))
    if not entries:
        raise ValueError(f"{path}: it names no node")
    return entries


def _weighted(where: str, whole: str, parts: list[str], labels: Labels) -> tuple[str, float]:
    """A label may hold the separator itself, so the whole is tried first."""
    if whole in labels or not 0 < len(parts) < 3:
        return whole, 1
    if len(parts) == 1:
        return parts[0], 1
    # 1,234 could be a thousand, so it is left to fail.
    number = (
        parts[1] if re.fullmatch(r"[1-9]\d{0,2},\d{3}", parts[1]) else parts[1].replace(",", ".")
    )
    if re.fullmatch(r"\+?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", number):
        return parts[0], float(number)
    if parts[0] in labels:
        raise ValueError(
            f"{where} gives {parts[0]!r} the weight {parts[1]!r}, not a number of 0 or more"
        )
    return whole, 1
