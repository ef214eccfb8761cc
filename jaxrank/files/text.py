"""From a path to text."""

import bz2
import gzip
import io
import lzma
import re
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, BinaryIO, NamedTuple

from jaxrank.base.limits import MAX_LINE, check_expansion
from jaxrank.files.options import Options

STANDARD_INPUT = Path("-")
PIECE = 2**22  # This many bytes are unpacked at a time.


def _open_zip(packed: BinaryIO) -> IO[bytes]:
    archive = zipfile.ZipFile(packed)
    names = [x for x in archive.namelist() if not x.endswith("/") and "__MACOSX" not in x]
    if len(names) != 1:
        raise ValueError(f"it holds {len(names)} files; unpack it and name one")
    return archive.open(names[0])


# By its suffix: how each kind of compressed file is opened, and how it begins.
PACKINGS: dict[str, tuple[Callable[[BinaryIO], Any], bytes]] = {
    ".gz": (gzip.open, rb"\x1f\x8b"),
    ".bz2": (bz2.open, rb"BZh\d1AY"),
    ".xz": (lzma.open, rb"\xfd7zXZ"),
    ".zip": (_open_zip, rb"(?s)PK\x03\x04.{26}(?!\w+\.npy)"),
}
DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Begin each refusal with the path."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    except MemoryError as error:
        raise MemoryError(f"{path}: there is not enough memory to read it") from error


def read_bytes(path: Path) -> bytes:
    """The contents of the file, decompressed if its suffix says so."""
    data = sys.stdin.buffer.read() if path == STANDARD_INPUT else path.read_bytes()
    if data and path.suffix.lower() in PACKINGS:
        data = _unpacked(data, PACKINGS[path.suffix.lower()][0])
    if not data:
        raise ValueError("it is empty")
    for suffix, (_, signature) in PACKINGS.items():
        if re.match(signature, data):
            raise ValueError(
                f"it is compressed; unpack it, or give it a name that ends in {suffix}"
            )
    if data[257:265] in (tarfile.GNU_MAGIC, tarfile.POSIX_MAGIC):
        raise ValueError("it is a tar archive; unpack it and name the file of edges")
    return data


def _unpacked(data: bytes, opener: Callable[[BinaryIO], IO[bytes]]) -> bytes:
    """The limit is held against what has been read so far, so that a refusal comes early."""
    packed, unpacked = io.BytesIO(data), io.BytesIO()
    try:
        with opener(packed) as file:
            while unpacked.write(file.read(PIECE)):
                check_expansion(packed.tell(), unpacked.tell())
    except DAMAGE as error:
        raise ValueError(f"it cannot be unpacked, and may be truncated: {error}") from error
    return unpacked.getvalue()


def decode(data: bytes, options: Options) -> str:
    """The text, with every line ending in a line feed."""
    try:
        text = data.decode(options.encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} {_not_text(data, options)}") from None
    except LookupError:
        raise ValueError(f"{options.say('encoding', options.encoding)} is not known") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"line {line} {_not_text(data, options)}")
    # Files that were joined end to end have a byte-order mark at each joint.
    text = text.replace("\ufeff", "")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text if text.endswith("\n") else text + "\n"


def _not_text(data: bytes, options: Options) -> str:
    """The fault, with only an encoding that could mend it."""
    if re.match(rb"\xff\xfe|\xfe\xff|([^\0]\0){4}", data):
        return f"is not {options.encoding}; pass {options.say('encoding', 'utf-16')}"
    if b"\0" in data:
        return "is binary, not text"
    cure = f"pass the one that it was saved in, such as {options.say('encoding', 'cp1252')}"
    return f"is binary, or not {options.encoding}; if it is text in another encoding, {cure}"


def check_lines(text: str) -> None:
    """This looks for one line end in each stretch of the longest length, and so reads little."""
    start = 0
    while start + MAX_LINE < len(text):
        if (end := text.rfind("\n", start, start + MAX_LINE + 1)) < 0:
            line = text.count("\n", 0, start) + 1
            raise ValueError(f"line {line} is over the limit of {MAX_LINE:,} characters")
        start = end + 1


class Line(NamedTuple):
    number: int
    offset: int
    text: str


def lines_of(text: str) -> Iterator[Line]:
    """Give the lines one at a time, without copying the rest."""
    number, start = 1, 0
    while (end := text.find("\n", start)) >= 0:
        yield Line(number, start, text[start:end])
        number, start = number + 1, end + 1
