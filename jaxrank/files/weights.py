"""From a column of text or numbers to weights."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jaxrank.files.arrow import is_text, matches, to_numpy
from jaxrank.files.table import Table

PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def read_weights(table: Table, column: int) -> NDArray[np.float64]:
    """Rows whose weight is negative, or no finite number, are rejected."""
    given = values = table.columns[column]
    if table.names or len(table.columns) > 1:
        table.notes.append(f"weights in {table.describe(column)}")
    if is_text(values):
        values = values.fill_null("") if values.null_count else values
        values = _with_decimal_points(table, pc.utf8_trim_whitespace(values))
    try:
        numbers = values.cast(pa.float64(), safe=False)
    except pa.ArrowInvalid:
        numbers = pc.if_else(matches(values, PLAIN), values, "nan").cast(pa.float64())
    except pa.ArrowNotImplementedError:
        raise ValueError(f"{table.describe(column)} holds {values.type}, not numbers") from None
    weights = to_numpy(numbers.fill_null(np.nan) if numbers.null_count else numbers)
    for bad, fault in [
        (~np.isfinite(weights), "is not a finite number"),
        (weights < 0, "is negative"),
    ]:
        if bad.any():
            value = given[bad.argmax()].as_py()
            table.reject_where(bad, f"the weight {value!r:.40} {fault}", are_edges=True)
    return weights


def _with_decimal_points(table: Table, text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Spell the numbers with a decimal point, and with nothing between their thousands."""
    decimal = table.options.decimal
    if decimal is None:
        # Where fields are split by semicolons, 1.234 is as often a thousand as not.
        if table.delimiter != ";" and not to_numpy(pc.match_substring(text, ",")).any():
            return text
        decimal = _decimal_mark(table, text)
    thousands = "," if decimal == "." else r"\."
    grouped = matches(text, rf"^[+-]?[1-9]\d{{0,2}}({thousands}\d{{3}})+([{decimal}]\d*)?$")
    stray = matches(text, thousands) & ~grouped
    plain = pc.replace_substring(pc.replace_substring_regex(text, thousands, ""), decimal, ".")
    return pc.if_else(stray, "nan", plain) if stray.any() else plain


def _decimal_mark(table: Table, text: pa.ChunkedArray) -> str:
    either_way = matches(text, r"^[1-9]\d{0,2}[.,]\d{3}$")
    by_mark = {",": matches(text, r"^[^,]*,[^.,]*$"), ".": matches(text, r"^[^.]*\.[^.,]*$")}
    votes = {mark: (last & ~either_way).sum() for mark, last in by_mark.items()}
    if either_way.any() and not any(votes.values()):
        at = int(either_way.argmax())
        raise ValueError(
            f"{table.unit} {table.places[at]}: the weight "
            f"{text[at].as_py()!r} could be a fraction or thousands; pass "
            f"{table.options.say('decimal', ',')} or {table.options.say('decimal', '.')}"
        )
    return "," if votes[","] > votes["."] else "."
