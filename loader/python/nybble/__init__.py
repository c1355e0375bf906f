"""Mainframe files to Arrow: copybooks, EBCDIC and COMP-3, with every digit checked.

    import nybble, polars
    sales = polars.DataFrame(nybble.read("inbox/SALES.*", "sales.cpy"))

Paths may be s3://, az:// and gs:// URLs. `options` are the reading options of a pipeline's `[[source]]`, such as
`encoding="cp500"`, `format="rdw"` and `dates={"SALE-DATE": "YYYYMMDD"}`. `nybble.spark` has the Spark data source.
"""

import importlib
import json
from collections.abc import Iterable
from types import ModuleType
from typing import Any, Literal

from nybble import _native
from nybble._errors import CopybookError, DataError, Error, FileError, OptionError
from nybble._options import Path, as_json, as_list, request
from nybble._reader import Reader

__all__ = [
    "CopybookError",
    "DataError",
    "Error",
    "FileError",
    "OptionError",
    "Reader",
    "inspect",
    "layout",
    "read",
    "write",
]
__version__: str = _native.VERSION


def read(
    files: Path | Iterable[Path],
    copybook: Path | None = None,
    *,
    table: str | None = None,
    groups: Literal["columns", "struct"] = "columns",
    include: Iterable[str] | str = (),
    rejects: Path | None = None,
    threads: int | None = None,
    **options: Any,
) -> Reader:
    """Opens files, or patterns of them, as one table.

    table: which one to give, where `record` or `child` makes several.
    groups: "struct" makes each group a struct, and each OCCURS a list.
    include: "_file" and "_record" add a column for where each row came from.
    rejects: a file in which bad records are set aside, with their reasons beside it.
    threads: how many decode; by default one for each core.
    """
    if rejects is not None:
        options.setdefault("on_error", "reject")
    if threads is not None and threads < 1:
        raise OptionError("threads must be at least 1")
    compiled = _native.Layout(as_json(request(copybook, options, table=table, groups=groups, include=include)))
    if not (patterns := as_list(files)):
        raise FileError("there is no file to read")
    return Reader(compiled, _native.Files.open(patterns), rejects, threads)


def layout(copybook: Path | None = None, **options: Any) -> dict[str, Any]:
    """A copybook's `record_length`, its `fields` with the offset, length and type of each, and its `items`."""
    return dict(json.loads(_native.describe(as_json(request(copybook, options)))))


def inspect(file: Path, copybook: Path | None = None, *, show: int | None = None, **options: Any) -> dict[str, Any]:
    """Works out how a file should be read. If it is `readable`, its `options` are those to add to `read`.

    Otherwise `findings` say why not. With `show`, it gives that record's fields, with their bytes and values.
    """
    if show is not None and show < 1:
        raise OptionError("records are numbered from 1")
    return dict(json.loads(_native.inspect(file, as_json(request(copybook, options)), show)))


def write(rows: object, file: Path, copybook: Path | None = None, **options: Any) -> int:
    """Writes a table of pyarrow, Polars, pandas or DuckDB as records, and returns their number.

    The file has its name only once it is whole. A value that does not fit its field is an error.
    """
    return _native.write(rows, file, as_json(request(copybook, options)))


def __getattr__(name: str) -> ModuleType:
    # It needs pyspark, so it is imported only when it is used.
    if name == "spark":
        return importlib.import_module("nybble.spark")
    raise AttributeError(f"module 'nybble' has no attribute {name!r}")
