"""Keyword arguments, as the request that the native module takes."""

import datetime
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, Union

from nybble._errors import OptionError

Path = Union[str, "os.PathLike[str]"]

# The options that take a list, for which one item may stand.
LISTS = {"when", "accept", "copy_path", "define", "null_dates", "raw", "columns", "sensitive", "record", "child"}
ORIGINS = {"_file": "file", "_record": "record"}


def as_list(value: Any) -> list[Any]:
    return [value] if isinstance(value, (str, os.PathLike, Mapping)) or not isinstance(value, Iterable) else list(value)


def plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, datetime.date):
        return value.isoformat()
    raise OptionError(f"an option cannot be a {type(value).__name__}")


def request(
    copybook: Path | None,
    options: Mapping[str, Any],
    *,
    table: str | None = None,
    groups: str = "columns",
    include: Iterable[str] | str = (),
) -> dict[str, Any]:
    options = {key: as_list(value) if key in LISTS else value for key, value in options.items() if value is not None}
    if groups not in ("columns", "struct"):
        raise OptionError(f"groups: {groups!r} is not one of columns, struct")
    if groups == "struct" and options.setdefault("occurs", "list") != "list":
        raise OptionError("with groups as structs, `occurs` must be list")
    if unknown := [name for name in as_list(include) if name not in ORIGINS]:
        raise OptionError(f"include: {unknown[0]!r} is not one of {', '.join(ORIGINS)}")
    return {
        "copybook": copybook,
        "copybook_text": options.pop("copybook_contents", None),
        "options": options,
        "table": table,
        "shape": {"structs": groups == "struct"},
        "after": [(name, ORIGINS[name]) for name in as_list(include)],
    }


def as_json(value: object) -> str:
    return json.dumps(value, default=plain)
