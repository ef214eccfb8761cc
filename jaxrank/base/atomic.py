"""Files that appear whole or not at all, and that one writer holds at a time."""

import os
import shutil
import sys
import uuid
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

UNFINISHED = ".unfinished-"


@contextmanager
def whole_file(path: Path, exclusive: bool = False) -> Iterator[BinaryIO]:
    """What is written takes the place of `path` at the end. If `exclusive`, none may be there."""
    unfinished = path.with_name(f"{UNFINISHED}{uuid.uuid4().hex}")
    try:
        with unfinished.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if exclusive:
            path.touch(exist_ok=False)
        if path.exists():
            shutil.copymode(path, unfinished)
        unfinished.replace(path)
    finally:
        if unfinished.exists():
            unfinished.unlink()


class Claim:
    """A lock on a file, which ends with `release`, with this object, or with the process."""

    def __init__(self, path: Path) -> None:
        self.path, self._file = path, path.open("r+b", buffering=0)
        self.release = weakref.finalize(self, self._file.close)
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self.release()
            except OSError:
                pass  # Some network file systems have no locks.

    def is_held(self) -> bool:
        """Nobody else had it, and the file has not since been deleted or replaced."""
        with suppress(FileNotFoundError):
            return not self._file.closed and os.path.samestat(
                os.fstat(self._file.fileno()), self.path.stat()
            )
        return False
