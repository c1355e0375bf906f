"""The data source of Spark 4."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow
from pyspark.sql.datasource import DataSource, DataSourceReader, DataSourceStreamReader, InputPartition
from pyspark.sql.types import StructType

from nybble._errors import FileError, OptionError
from nybble.spark._cobrix import Given
from nybble.spark._job import File, Job

# A file on a disk is taken once nothing has been written to it for this many seconds.
MIN_AGE = 2
# A stream forgets a file that has gone, this many seconds after it took it.
MEMORY = 30 * 24 * 3600


class Nybble(DataSource):
    @classmethod
    def name(cls) -> str:
        return "nybble"

    def schema(self) -> StructType:
        return Job(self.options).spark_schema()

    def job(self, schema: StructType) -> Job:
        job = Job(self.options)
        if schema.simpleString() != job.spark_schema().simpleString():
            raise OptionError("the copybook gives the schema; choose with the option `columns`, or cast afterwards")
        return job

    def reader(self, schema: StructType) -> DataSourceReader:
        return BatchReader(self.job(schema))

    def streamReader(self, schema: StructType) -> DataSourceStreamReader:
        return StreamReader(self.job(schema), Given({key.lower(): value for key, value in self.options.items()}))


class BatchReader(DataSourceReader):
    def __init__(self, job: Job) -> None:
        self.job = job

    def partitions(self) -> Sequence[InputPartition]:
        return [InputPartition(task) for task in self.job.tasks(self.job.files())]

    def read(self, partition: InputPartition) -> Iterator[pyarrow.RecordBatch]:
        return self.job.batches(partition.value)


class StreamReader(DataSourceStreamReader):
    """An offset has each file that has been taken, so Spark's checkpoint is all the state that there is."""

    def __init__(self, job: Job, options: Given) -> None:
        self.job = job
        self.min_age = options.number("min_age") if "min_age" in options.texts else MIN_AGE
        self.on_resend = options.choice("on_resend", "fail", "new", "ignore")

    def initialOffset(self) -> dict[str, Any]:
        return {"version": 1, "files": {}}

    def age(self, file: File) -> float:
        return float("inf") if file.is_object else time.time() - file.modified

    def latestOffset(self, start: dict[str, Any] | None = None, limit: object = None) -> dict[str, Any]:
        if start is None:
            raise OptionError("readStream needs Spark 4.2 or later, which tells a source what it has taken")
        if start.get("version") != 1:
            raise OptionError("the checkpoint is from a newer nybble")
        listing = self.job.listing()
        # A trigger that fires only once should not miss a file that has just arrived.
        waits = [wait for file in listing if 0 < (wait := self.min_age - self.age(file)) <= MIN_AGE]
        if waits:
            time.sleep(max(waits))
            listing = self.job.listing()
        present = {file.path for file in listing}
        oldest = time.time() - MEMORY
        taken = {path: known for path, known in start["files"].items() if path in present or known["taken"] > oldest}
        is_changed = False
        for file in listing:
            known = taken.get(file.path)
            if file.has_writer or self.age(file) < self.min_age or (known and known["version"] == file.version):
                continue
            if known and self.on_resend == "fail":
                raise FileError(
                    f"{file.path} was read, and has changed since; if it is a new file under the old name, "
                    "set on_resend to new, and if its rows have all been read, to ignore",
                    file.path,
                )
            if not known or self.on_resend == "new":
                taken[file.path] = {"version": file.version, "size": file.size, "taken": int(time.time())}
                is_changed = True
        return {"version": 1, "files": taken} if is_changed else start

    def partitions(self, start: dict[str, Any], end: dict[str, Any]) -> Sequence[InputPartition]:
        new = [(path, known) for path, known in end["files"].items() if start["files"].get(path) != known]
        files = [File(path, known["version"], known["size"]) for path, known in sorted(new)]
        return [InputPartition(task) for task in self.job.tasks(files)]

    def read(self, partition: InputPartition) -> Iterator[pyarrow.RecordBatch]:
        return self.job.batches(partition.value)
