"""A read's options, the tasks that it is cut into, and the work of one task."""

import difflib
import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from nybble import _native
from nybble._errors import FileError, OptionError
from nybble._options import as_json, request
from nybble.spark import _cobrix

# Beside the reading options.
OWN = {"path", "paths", "copybook", "copybook_contents", "dialect", "table", "groups", "include", "rejects"}
OWN |= {"split_size", "threads", "min_age", "on_resend"}
SPLIT_SIZE = 128 << 20
# A small file costs a task as much as this many bytes do.
OPENING = 1 << 20


@dataclass(frozen=True)
class File:
    path: str
    version: str
    size: int
    modified: float = 0
    is_object: bool = False
    has_writer: bool = False


@dataclass(frozen=True)
class Piece:
    file: File
    # The file's place among all of the job's, from 0.
    file_id: int
    # None for the whole file.
    split: str | None
    first_record: int


def location(path: str) -> str:
    """The same on every machine that has the folder mounted."""
    path = re.sub(r"^file:(//)?", "", path)
    if path.startswith("dbfs:/"):
        return "/dbfs/" + path[6:].lstrip("/")
    return path if "://" in path else os.path.abspath(path)


def size_of(text: str) -> int:
    match = re.fullmatch(r"(\d+) *(?:([kmg])i?)?b?", text.strip().lower())
    if not match or int(match[1]) == 0:
        raise OptionError(f"split_size: {text!r} is not a size such as 128MB")
    return int(match[1]) << 10 * (" kmg".index(match[2] or " "))


def refuse_unknown(key: str) -> None:
    known = [*_native.option_keys(), *OWN, *_cobrix.OPTIONS]
    advice = [instead for start, instead in _cobrix.INSTEAD.items() if key.startswith(start)]
    advice += [f"did you mean {meant}?" for meant in difflib.get_close_matches(key, known, 1, 0.8)]
    raise OptionError("; ".join([f"nybble has no option {key}", *advice[:1]]))


def make_request(texts: dict[str, str]) -> dict[str, Any]:
    cobrix = {key for key, value in texts.items() if _cobrix.is_cobrix(key, value)}
    reading = {key: value for key, value in texts.items() if key in _native.option_keys() and key not in cobrix}
    for key in sorted(texts.keys() - cobrix - reading.keys() - OWN):
        refuse_unknown(key)
    dialect = _cobrix.Given(texts).choice("dialect", *(["cobrix"] if cobrix else ["nybble", "cobrix"]))
    if dialect == "cobrix":
        reading.pop("encoding", None)
    options = json.loads(_native.option_values(list(reading.items())))
    if "rejects" in texts:
        options.setdefault("on_error", "reject")
    if (options.get("on_error", "").lower() == "reject") != ("rejects" in texts):
        raise OptionError("to set records aside, give `rejects` a folder, and leave `on_error` out or at reject")
    options["copy_path"] = [location(folder) for folder in options.get("copy_path", [])]
    options["ddl"] = options.get("ddl") and location(options["ddl"])
    options["copybook_contents"] = texts.get("copybook_contents")
    made = request(
        location(texts["copybook"]) if "copybook" in texts else None,
        options,
        table=texts.get("table"),
        groups=texts.get("groups", "columns").lower(),
        include=re.findall(r"\w+", texts.get("include", "")),
    )
    if dialect == "cobrix":
        theirs = _cobrix.translate(texts)
        theirs["options"] |= made["options"]
        if texts.get("groups", "").lower() == "columns":
            theirs["shape"]["structs"] = False
        elif theirs["options"]["occurs"] != "list":
            raise OptionError("with groups as structs, `occurs` must be list; set `groups` to columns too")
        made |= theirs
    return made | {"has_text_options": True}


def for_spark(field: pyarrow.Field) -> pyarrow.Field:
    """Spark has no time of day, so that is text."""
    if pyarrow.types.is_time(field.type):
        return field.with_type(pyarrow.string())
    if pyarrow.types.is_list(field.type):
        return field.with_type(pyarrow.list_(for_spark(field.type.value_field)))
    if pyarrow.types.is_struct(field.type):
        return field.with_type(pyarrow.struct([for_spark(member) for member in field.type]))
    return field


class Job:
    """It is made on the driver, and sent to the executors with the copybook's text."""

    def __init__(self, options: Mapping[str, str]) -> None:
        texts = {key.lower(): value for key, value in options.items()}
        self.request = as_json(make_request(texts))
        layout = _native.Layout(self.request)
        self.texts = layout.texts()
        self.schema = pyarrow.schema([for_spark(field) for field in pyarrow.schema(layout)])
        paths = json.loads(texts.get("paths", "[]")) + ([texts["path"]] if "path" in texts else [])
        if not paths:
            raise OptionError("give load() a file, a folder or a pattern")
        self.paths = [location(path) for path in paths]
        self.rejects = location(texts["rejects"]) if "rejects" in texts else None
        given = _cobrix.Given(texts)
        self.split_size = given.number("input_split_size_mb") << 20 or size_of(texts.get("split_size", f"{SPLIT_SIZE}"))
        self.threads = max(given.number("threads"), 1)

    def spark_schema(self) -> StructType:
        return from_arrow_schema(self.schema, prefer_timestamp_ntz=True)

    def listing(self, needs_files: bool = False) -> list[File]:
        """A file that two paths match is listed once."""
        found: dict[str, File] = {}
        for path in self.paths:
            files = [File(**file) for file in json.loads(_native.list_files(path))]
            if needs_files and not files:
                raise FileError(f"no file matches {path}")
            found |= {file.path: file for file in files if not self.is_reject(file.path)}
        return list(found.values())

    def is_reject(self, path: str) -> bool:
        return os.path.dirname(path) == self.rejects and path.endswith((".rejects", ".rejects.reasons"))

    def files(self) -> list[File]:
        files = self.listing(needs_files=True)
        if open_file := next((file for file in files if file.has_writer), None):
            raise FileError(f"{open_file.path} is still being written", open_file.path)
        return files

    def tasks(self, files: list[File]) -> list[list[Piece]]:
        """Large files are split, and small ones share a task."""
        layout = _native.Layout(self.request, self.texts)
        tasks: list[list[Piece]] = []
        room = 0
        for file_id, file in enumerate(files):
            is_large = file.size > self.split_size
            splits = layout.splits(file.path, file.version, self.split_size) if is_large else [(None, 1, file.size)]
            for split, first_record, size in splits:
                if is_large or size + OPENING > room:
                    tasks.append([])
                    room = self.split_size
                tasks[-1].append(Piece(file, file_id, split, first_record))
                room -= size + OPENING
        return tasks

    def rejects_path(self, piece: Piece) -> str | None:
        """A task that runs again writes the same file again."""
        if self.rejects is None:
            return None
        _native.create_folder(self.rejects)
        version = hashlib.sha256(f"{piece.file.path} {piece.file.version}".encode()).hexdigest()[:8]
        return f"{self.rejects.rstrip('/')}/{os.path.basename(piece.file.path)}.{version}.{piece.first_record}.rejects"

    def batches(self, task: list[Piece]) -> Iterator[pyarrow.RecordBatch]:
        layout = _native.Layout(self.request, self.texts)
        needs_cast = pyarrow.schema(layout) != self.schema
        for piece in task:
            files = _native.Files.split(piece.file.path, piece.file.version, piece.file_id, piece.split)
            for batch in map(
                pyarrow.record_batch, _native.Stream(layout, files, self.rejects_path(piece), self.threads)
            ):
                yield pyarrow.Table.from_batches([batch]).cast(self.schema).to_batches()[0] if needs_cast else batch
