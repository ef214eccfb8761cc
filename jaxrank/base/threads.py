"""Work on the host that is worth a second thread."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

THREADED = 2**18  # With fewer entries, to start the threads would cost more than it saves.

Result = TypeVar("Result")


def in_parallel(
    function: Callable[..., Result], entries: int, *arguments: Iterable[object]
) -> list[Result]:
    """`map`, for a function that lets go of the interpreter, as NumPy and the kernels do."""
    with ThreadPoolExecutor(2) as pool:
        return list((pool.map if entries > THREADED else map)(function, *arguments))
