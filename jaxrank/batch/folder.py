"""A job's output folder: a record of the job, and one Parquet file for each finished block.

pandas and DuckDB pass over names that begin with a dot or an underscore. `docs/batch.md` has the
format.
"""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from jaxrank.atomic import UNFINISHED, whole_file
from jaxrank.batch.job import Job, TopK
from jaxrank.extras import need

FORMAT_VERSION = 1
RECORD = "_job.json"
FIELDS = ("graph", "seeds", "exclude", "k", "threshold", "model", "software", "block_size")


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._arrow = need("pyarrow.parquet", "output")

    def record(self) -> dict[str, Any] | None:
        """What the folder says of its job, or None if it has none yet."""
        path = self.path / RECORD
        if not path.is_file():
            if self.path.is_dir() and any(x.name[0] != "." for x in self.path.iterdir()):
                raise ValueError(f"output {self.path} holds other files; choose an empty folder")
            return None
        try:
            record = json.loads(path.read_text("utf-8"))
            if (version := record["format_version"]) == FORMAT_VERSION:
                return {name: record[name] for name in FIELDS}
        except (ValueError, LookupError, TypeError) as error:
            raise ValueError(
                f"output {self.path} has a damaged {RECORD} ({error!r}), or another job is starting"
            ) from error
        raise ValueError(f"output {self.path} has format version {version}; upgrade jaxrank")

    def begin(self, record: dict[str, Any], *, new: bool) -> None:
        """Store the record, which also shows that the folder can be written."""
        text = json.dumps({"format_version": FORMAT_VERSION, **record}, indent=1) + "\n"
        self._write(self.path / RECORD, lambda file: file.write(text.encode()), exclusive=new)
        for leftover in self.path.glob(f"{UNFINISHED}*"):
            leftover.unlink(missing_ok=True)

    def has(self, start: int) -> bool:
        return self._block_path(start).exists()

    def write(self, job: Job, block: TopK) -> None:
        rows, places = np.nonzero(block.indices >= 0)
        columns = {
            "job": block.start + rows,
            "seed": job.seeds[block.start + rows],
            "rank": (places + 1).astype(np.int32),
            "node": block.indices[rows, places],
            "score": block.scores[rows, places],
        }
        if job.graph.labelled:
            named = block._replace(names=job.names).to_columns()
            columns |= {f"{name}_label": named[name].astype(str) for name in ("seed", "node")}
        table = self._arrow.table(columns, metadata={"failed": json.dumps(block.failed.tolist())})
        path = self._block_path(block.start)
        self._write(
            path,
            lambda file: self._arrow.parquet.write_table(table, file, write_page_checksum=True),
        )

    def read(self, job: Job, start: int, stop: int) -> TopK:
        path = self._block_path(start)
        try:
            table = self._arrow.parquet.ParquetFile(path, page_checksum_verification=True).read()
        except (OSError, ValueError) as error:
            raise OSError(f"cannot read {path}: {error}; delete it and run again") from error
        found = {name: table[name].to_numpy() for name in ("job", "rank", "node", "score")}
        indices = np.full((stop - start, job.k), -1, np.int32)
        scores = np.zeros_like(indices, found["score"].dtype)
        slots = found["job"] - start, found["rank"] - 1
        indices[slots], scores[slots] = found["node"], found["score"]
        failed = np.array(json.loads(table.schema.metadata[b"failed"]), np.int64)
        return TopK(indices, scores, failed, start)

    def _block_path(self, start: int) -> Path:
        return self.path / f"block-{start:012d}.parquet"

    def _write(self, path: Path, write: Callable[[BinaryIO], Any], exclusive: bool = False) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with whole_file(path, exclusive) as file:
                write(file)
        except OSError as error:
            if exclusive and path.exists():
                raise ValueError(f"output {self.path} was just taken by another job") from error
            raise OSError(
                error.errno,
                f"cannot write to output {self.path}: {error.strerror or error}. "
                "Any finished blocks are kept, and the job resumes when run again",
            ) from error
