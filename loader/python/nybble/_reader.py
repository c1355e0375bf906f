"""The rows of a read."""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow

from nybble import _native
from nybble._options import Path


class Reader:
    """Rows that are decoded as they are taken. Each use reads the files again, and fails if one has changed.

    pyarrow, Polars, pandas and DuckDB take it as it is. They report a bad record by an exception of their own, with
    nybble's text; `error` then has nybble's. `to_arrow()` and iterating raise nybble's directly.
    """

    def __init__(self, layout: _native.Layout, files: _native.Files, rejects: Path | None, threads: int | None) -> None:
        self._arguments = (layout, files, rejects, threads)
        self._progress = _native.Stream(*self._arguments).progress

    def _start(self) -> _native.Stream:
        stream = _native.Stream(*self._arguments)
        self._progress = stream.progress
        return stream

    @property
    def schema(self) -> pyarrow.Schema:
        return pyarrow.schema(self._arguments[0])

    @property
    def files(self) -> list[dict[str, Any]]:
        """For each file that the last use read to its end: its name, its counts and its control totals."""
        return list(json.loads(self._progress.files()))

    @property
    def error(self) -> BaseException | None:
        """What ended the last use, if anything did."""
        return self._progress.error()

    def __arrow_c_schema__(self) -> object:
        return self._arguments[0].__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._start().capsule()

    def __iter__(self) -> Iterator[pyarrow.RecordBatch]:
        return map(pyarrow.record_batch, self._start())

    def to_arrow(self) -> pyarrow.Table:
        return pyarrow.Table.from_batches(list(self), self.schema)

    def __repr__(self) -> str:
        return f"nybble.Reader\n{self.schema}"
