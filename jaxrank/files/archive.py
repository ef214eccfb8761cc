"""The container of a saved file: an uncompressed ZIP of a JSON header, arrays and their digest."""

import hashlib
import json
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxrank.base.atomic import whole_file
from jaxrank.base.plain import Json

VERSION = 1
HEADER, DIGEST = "jaxrank.json", "sha256"


def write_archive(path: Path, value: Json, arrays: Sequence[np.ndarray]) -> None:
    header = json.dumps({"version": VERSION, "arrays": len(arrays), "value": value}).encode()
    # A `ZipInfo` has no date, so equal values give equal files.
    with whole_file(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER), header)
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
        archive.writestr(zipfile.ZipInfo(DIGEST), _digest(header, arrays))


def read_archive(path: Path) -> tuple[Json, list[np.ndarray]]:
    with path.open("rb") as file:
        if not file.read(len(HEADER) + 30).endswith(HEADER.encode()):
            raise ValueError(f"{path} is not a file from jr.save or jaxrank fit")
        try:
            archive = zipfile.ZipFile(file)
        except (zipfile.BadZipFile, NotImplementedError):
            raise ValueError(f"{path} is cut short, or its end is damaged") from None
        try:
            version, value, arrays = _contents(archive)
        # Damage can surface as nearly any error of `zipfile`, `json` or NumPy.
        except Exception as error:
            raise ValueError(f"{path} was altered or damaged after it was saved: {error}") from None
    if version > VERSION:
        raise ValueError(
            f"{path} is of format version {version}, but this jaxrank reads up to {VERSION}; "
            "upgrade it"
        )
    return value, arrays


def _contents(archive: zipfile.ZipFile) -> tuple[int, Json, list[np.ndarray]]:
    """Nothing more of a later version is read, since it may differ in any way."""
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise ValueError("it has been compressed")
    found, arrays = json.loads(header := archive.read(HEADER)), []
    if found["version"] > VERSION:
        return found["version"], None, []
    for number in range(found["arrays"]):
        with archive.open(f"{number}.npy") as member:
            arrays.append(np.lib.format.read_array(member, allow_pickle=False))
    if archive.read(DIGEST).decode() != _digest(header, arrays):
        raise ValueError("its digest does not match")
    return found["version"], found["value"], arrays


def _digest(header: bytes, arrays: Sequence[np.ndarray]) -> str:
    hashed = hashlib.sha256(header)
    for array in arrays:
        hashed.update(f"{array.dtype.str}{array.shape}".encode())
        hashed.update(array.ravel().view(np.uint8).data)
    return hashed.hexdigest()
