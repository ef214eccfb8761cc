"""From a path to text."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from jaxrank.files.options import Options


def _unzip(data: bytes) -> bytes:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = [x for x in archive.namelist() if not x.endswith("/") and "__MACOSX" not in x]
        if len(names) != 1:
            raise ValueError(f"it holds {len(names)} files; unpack it and name one")
        return archive.read(names[0])


DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
    ".zip": _unzip,
}
DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
)


def read_bytes(path: Path) -> bytes:
    """Decompressed, if its suffix says so."""
    data = path.read_bytes()
    if data and (decompress := DECOMPRESSORS.get(path.suffix.lower())):
        try:
            data = decompress(data)
        except DAMAGE as error:
            raise ValueError(f"it cannot be unpacked, and may be truncated: {error}") from error
    if not data:
        raise ValueError("it is empty")
    if data[257:265] in (tarfile.GNU_MAGIC, tarfile.POSIX_MAGIC):
        raise ValueError("it is a tar archive; unpack it and name the file of edges")
    return data


def decode(data: bytes, options: Options) -> str:
    """With every line ending in a line feed."""
    cure = f"if it is text, pass {options.say('encoding')} such as cp1252 or utf-16"
    try:
        text = data.decode(options.encoding)
    except UnicodeDecodeError as error:
        line = len((data[: error.start] + b".").splitlines())
        raise ValueError(f"line {line} is binary, or not {options.encoding}; {cure}") from None
    except LookupError:
        raise ValueError(f"{options.say('encoding', options.encoding)} is not known") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"line {line} has a zero byte, so it is binary or UTF-16; {cure}")
    # Files that were joined end to end have a byte-order mark at each joint.
    text = text.replace("\ufeff", "")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text if text.endswith("\n") else text + "\n"


class Line(NamedTuple):
    number: int
    offset: int
    text: str


def lines_of(text: str) -> Iterator[Line]:
    """One at a time, without copying the rest."""
    number, start = 1, 0
    while (end := text.find("\n", start)) >= 0:
        yield Line(number, start, text[start:end])
        number, start = number + 1, end + 1
