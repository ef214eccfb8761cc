"""SciPy's `.npz` and Matrix Market. A node's label is its number in the file."""

import io
import math
import re
import zipfile
from collections.abc import Sequence

import numpy as np
import scipy.io
import scipy.sparse

from jaxrank.base.limits import check_declared, check_expansion
from jaxrank.files.edges import Listing, Network, merged
from jaxrank.files.options import Options
from jaxrank.files.table import Table
from jaxrank.files.text import DAMAGE, check_lines
from jaxrank.graphs.labels import Labels, as_names


def from_npz(data: bytes, options: Options) -> Network:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            with archive.open("data.npy") as values, archive.open("shape.npy") as shape:
                np.lib.format.read_magic(values)
                entries = math.prod(np.lib.format.read_array_header_1_0(values)[0])
                rows, cols = np.load(io.BytesIO(shape.read(2**10))).tolist()
    except (*DAMAGE, KeyError, ValueError) as error:
        raise ValueError(f"it is truncated, or no sparse matrix saved by SciPy: {error}") from error
    check_declared(rows, cols, entries)
    check_expansion(len(data), unpacked)
    try:
        matrix = scipy.sparse.load_npz(io.BytesIO(data))
        if hasattr(matrix, "check_format"):
            matrix.check_format()
    except (*DAMAGE, KeyError, ValueError) as error:
        raise ValueError(f"it is damaged: {error}") from error
    return _network(matrix.tocoo(), False, None, options)


def from_matrix_market(text: str, options: Options) -> Network:
    check_lines(text)
    head = re.match(r"\s*%+ *(.*)\n(?:[ \t]*(?:%.*)?\n)*+(.*)\n", text)
    if head is None or not re.fullmatch(r"\s*\d+(\s+\d+){1,2}\s*", head[2]):
        raise ValueError("its Matrix Market banner is not followed by the matrix's size")
    banner, (rows, cols, *listed) = head[1].lower(), map(int, head[2].split())
    is_triangle = "symmetric" in banner
    entries = listed[0] if listed else rows * (rows + 1) // 2 if is_triangle else rows * cols
    check_declared(rows, cols, entries)
    first, body = text.count("\n", 0, head.end()) + 1, text[head.end() :]
    # SciPy would fill in the rest of a symmetric array with zeros.
    if entries > (found := body.count("\n") if listed else len(body.split())):
        raise ValueError(f"it declares {entries:,} entries and has {found:,}, so it is truncated")
    if re.search("complex|hermitian|skew", banner):
        raise ValueError("line 1: a complex or skew-symmetric matrix has no non-negative weights")

    # SciPy reads a number as far as it can, and passes over the rest of the line.
    value = r"[+-]?\d+" if "integer" in banner else r"[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d+)?"
    fields = [r"\d+"] * (2 if listed else 0) + [value] * ("pattern" not in banner)
    entry = r"[ \t]+".join(fields)
    sound = re.match(rf"(?:[ \t]*+(?:{entry})?[ \t]*+\n)*+", body)
    if sound and sound.end() < len(body):
        line, start = first + body.count("\n", 0, sound.end()), body[sound.end() :][:60]
        raise ValueError(
            f"line {line}, {start.splitlines()[0]!r}, is not {len(fields)} valid numbers"
        )

    # SciPy takes only this spelling of the banner, and no plus sign. Lines keep their numbers.
    symmetric = bool(listed) and is_triangle
    words = (banner.replace("symmetric", "general") if symmetric else banner).split()[1:]
    comments = "%\n" * (first - 3)
    text = f"%%MatrixMarket {' '.join(words)}\n{comments}{head[2]}\n{body.replace('+', '')}"
    try:
        matrix = scipy.sparse.coo_array(scipy.io.mmread(io.StringIO(text), spmatrix=False))
    except OverflowError as error:
        raise ValueError(str(error)) from error

    lines = None
    if listed and (matrix.data < 0).any():
        lines = [first + i for i, line in enumerate(body.split("\n")) if line.strip()]
    return _network(matrix, symmetric, lines, options, base=1, weighted="pattern" not in banner)


def _network(
    matrix: scipy.sparse.coo_array,
    symmetric: bool,
    lines: Sequence[int] | None,
    options: Options,
    base: int = 0,
    weighted: bool = True,
) -> Network:
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise ValueError(f"it holds {matrix.dtype} of shape {matrix.shape}, not a real matrix")
    weighted = weighted and not options.unweighted
    rows, cols, weights = matrix.row, matrix.col, matrix.data.astype(np.float64)
    table = Table(
        [], None, lines or range(matrix.nnz), options, unit="line" if lines else "entry number"
    )
    table.notes += ["a matrix", "weighted"] if weighted else ["a matrix"]
    if weighted and (bad := ~np.isfinite(weights) | (weights < 0)).any():
        at = bad.argmax()
        fault = "is negative" if weights[at] < 0 else "is not a finite number"
        table.reject_where(
            bad,
            f"the weight {weights[at]:g} at ({rows[at] + base}, {cols[at] + base}) {fault}",
            are_edges=True,
        )
    kept = table.kept()
    if options.unweighted:  # A stored zero is no edge.
        kept = weights != 0
    if kept is not None:
        rows, cols, weights = rows[kept], cols[kept], weights[kept]

    def numbered(size: int) -> Labels:
        return Labels(size, as_names(map(str, range(base, base + size))))

    square, nodes = matrix.shape[0] == matrix.shape[1], numbered(matrix.shape[0])
    if not square and (options.bipartite is False or symmetric):
        raise ValueError(
            f"its shape is {matrix.shape}, so it is bipartite and has no one set of nodes"
        )
    both_ways = square and (symmetric or bool(options.undirected and not options.bipartite))
    names = (
        nodes,
        nodes if both_ways or (square and not options.bipartite) else numbered(matrix.shape[1]),
    )
    listing = Listing(rows, cols, weights if weighted else None, names, both_ways, table.notes)
    network = merged(listing, options)
    return (
        network._replace(names=(nodes, numbered(len(nodes))))
        if both_ways and options.bipartite
        else network
    )
