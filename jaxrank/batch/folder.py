"""A job's output folder: a record of the job, and one Parquet file for each finished block.

pandas and DuckDB pass over names that begin with a dot or an underscore. `docs/batch.md` has the
format.
"""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

import numpy as np

from jaxrank.base.atomic import UNFINISHED, Claim, whole_file
from jaxrank.base.extras import need
from jaxrank.batch.best import TopK, filled_slots
from jaxrank.batch.identity import digest
from jaxrank.batch.job import Job
from jaxrank.graphs.graph import is_labelled
from jaxrank.graphs.labels import Labels

if TYPE_CHECKING:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

FORMAT_VERSION = 2
RECORD = "_job.json"
IDENTITY = ("graph", "seeds", "exclude", "k", "threshold", "model", "block_size")
HISTORY = ("id", "unmarked", "outdated")

Record = dict[str, Any]
Read = TypeVar("Read")


def job_id(record: Record) -> str:
    """What marks a job's blocks. A folder keeps its first, though an upgrade changes `model`."""
    return digest(str(record[name]) for name in IDENTITY)


class Folder:
    """A folder of blocks. Only one job at a time writes to it, from `begin` until `close`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._arrow = need("pyarrow.parquet", "output")
        self._claim: Claim | None = None
        self._text: bytes | None = None  # This is the record's text, as it was found.
        self.record = self._read_record()  # It is None until a job begins.

    def begin(self, record: Record, *, writes: bool) -> None:
        """Take the folder for this job. Of several processes, only one `writes`."""
        self.record, path = record, self.path / RECORD
        if not writes:
            return
        text = json.dumps({"format_version": FORMAT_VERSION, **record}, indent=1).encode() + b"\n"
        if self._text is not None:
            self._take(self._text)
        if text != self._text:
            self.close()  # Windows cannot replace a file that is open.
            self._write(path, lambda file: file.write(text), is_new=self._text is None)
            self._take(text)
        for leftover in self.path.glob(f"{UNFINISHED}*"):
            leftover.unlink(missing_ok=True)

    def close(self) -> None:
        if self._claim is not None:
            self._claim.release()

    def has(self, start: int) -> bool:
        return self._block_path(start).exists()

    def is_marked(self, start: int) -> bool:
        """The block says which job it is of. Those of format version 1 do not."""
        return b"id" in self._read(start, lambda file: file.schema_arrow.metadata or {})

    def write(self, job: Job, block: TopK) -> None:
        slots = filled_slots(block)
        columns = {
            "job": slots["seed"],
            **slots,
            "seed": job.seeds[slots["seed"]],
        }
        if is_labelled(job.graph):
            columns["seed_label"] = self._as_text(job.names[0], columns["job"])
            columns["node_label"] = self._as_text(job.names[1], columns["node"])
        marks = {"failed": json.dumps(block.failed.tolist()), **self._marks(block.start)}
        table = self._arrow.table(columns, metadata=marks)

        def store(file: BinaryIO) -> None:
            self._arrow.parquet.write_table(table, file, write_page_checksum=True)
            self._check_still_ours()

        self._check_still_ours()
        self._write(self._block_path(block.start), store)

    def read(self, job: Job, start: int, stop: int) -> TopK:
        table = self._read(start, lambda file: file.read())
        marks = {key.decode(): x.decode() for key, x in (table.schema.metadata or {}).items()}
        if "id" in marks:
            belongs = self._marks(start).items() <= marks.items()
        else:
            belongs = "failed" in marks and start in (self.record or {})["unmarked"]
            belongs = belongs and set(table["job"].unique().to_pylist()) <= set(range(start, stop))
        if not belongs:
            raise ValueError(
                f"{self._block_path(start)} is from another job, or another place in this one; "
                "delete it and run again"
            )
        found = {name: table[name].to_numpy() for name in ("job", "rank", "node", "score")}
        indices = np.full((stop - start, job.k), -1, np.int32)
        scores = np.zeros_like(indices, found["score"].dtype)
        slots = found["job"] - start, found["rank"] - 1
        indices[slots], scores[slots] = found["node"], found["score"]
        return TopK(indices, scores, np.array(json.loads(marks["failed"]), np.int64), start)

    def _read_record(self) -> Record | None:
        path = self.path / RECORD
        if not path.is_file():
            if self.path.is_dir() and any(x.name[0] != "." for x in self.path.iterdir()):
                raise ValueError(f"output {self.path} holds other files; choose an empty folder")
            return None
        self._text = path.read_bytes()
        try:
            record = json.loads(self._text)
            if (version := record["format_version"]) == 1:
                starts = range(0, record["seed_count"], record["block_size"])
                unmarked = list(filter(self.has, starts))
                record |= {"id": job_id(record), "unmarked": unmarked, "outdated": False}
            if version in (1, FORMAT_VERSION):
                return {name: record[name] for name in (*IDENTITY, *HISTORY, "software")}
        except (ValueError, LookupError, TypeError) as error:
            raise ValueError(
                f"output {self.path} has a damaged {RECORD} ({error!r}), or another job is starting"
            ) from error
        raise ValueError(f"output {self.path} has format version {version}; upgrade jaxrank")

    def _take(self, text: bytes) -> None:
        """Claim the record, which must still be `text`."""
        self._claim = claim = Claim(self.path / RECORD)
        if not claim.is_held() or claim.path.read_bytes() != text:
            raise ValueError(
                f"output {self.path} is in use by another job; wait for it to end, or close the "
                "iterator of an unfinished top_k_blocks"
            )

    def _check_still_ours(self) -> None:
        if self._claim is None or not self._claim.is_held():
            raise ValueError(f"output {self.path} was deleted or replaced while this job ran")

    def _marks(self, start: int) -> dict[str, str]:
        return {"id": (self.record or {})["id"], "start": str(start)}

    def _as_text(self, labels: Labels, positions: np.ndarray) -> "pa.Array":
        distinct, places = np.unique(positions, return_inverse=True)
        text = map(str, labels.at(distinct).tolist())
        return self._arrow.array(text, self._arrow.string()).take(places)

    def _block_path(self, start: int) -> Path:
        return self.path / f"block-{start:012d}.parquet"

    def _read(self, start: int, read: Callable[["ParquetFile"], Read]) -> Any:
        path = self._block_path(start)
        try:
            with self._arrow.parquet.ParquetFile(path, page_checksum_verification=True) as file:
                return read(file)
        except (OSError, ValueError) as error:
            raise OSError(f"cannot read {path}: {error}; delete it and run again") from error

    def _write(self, path: Path, write: Callable[[BinaryIO], object], is_new: bool = False) -> None:
        try:
            if is_new:
                self.path.mkdir(parents=True, exist_ok=True)
            with whole_file(path, exclusive=is_new) as file:
                write(file)
        except OSError as error:
            if is_new and path.exists():
                raise ValueError(f"output {self.path} was just taken by another job") from error
            raise OSError(
                error.errno,
                f"cannot write to output {self.path}: {error.strerror or error}. "
                "Any finished blocks are kept, and the job resumes when run again",
            ) from error
