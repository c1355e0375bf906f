"""Mainframe files as Spark DataFrames, decoded on the executors.

    nybble.spark.register(spark)
    sales = spark.read.format("nybble").option("copybook", "sales.cpy").load("s3://bucket/inbox")

The package must be installed on the driver and on every executor.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow
from pyspark.sql import DataFrame, SparkSession

from nybble._errors import OptionError
from nybble._options import Path, as_json, as_list
from nybble.spark._job import Job

__all__ = ["read", "register"]


def register(spark: SparkSession) -> None:
    """Adds the format "nybble" to a session of Spark 4."""
    if int(spark.version.split(".")[0]) < 4:
        raise OptionError(f"Spark {spark.version} has no Python data sources; use nybble.spark.read(spark, ...)")
    from nybble.spark._source import Nybble

    spark.dataSource.register(Nybble)


def read(spark: SparkSession, paths: Path | Iterable[Path], copybook: Path | None = None, **options: Any) -> DataFrame:
    """The same DataFrame without a data source, for Spark 3.5. It takes the same options."""
    given = {"paths": as_list(paths), "copybook": copybook, **options}
    job = Job({key.lower(): as_text(value) for key, value in given.items() if value is not None})
    tasks = job.tasks(job.files())

    def decode(numbers: Iterable[pyarrow.RecordBatch]) -> Iterator[pyarrow.RecordBatch]:
        for batch in numbers:
            for number in batch.column(0).to_pylist():
                yield from job.batches(tasks[number])

    return spark.range(len(tasks), numPartitions=len(tasks)).mapInArrow(decode, job.spark_schema())


def as_text(value: Any) -> str:
    """As an option of the data source would have it."""
    if isinstance(value, (list, tuple, dict, bool)):
        return as_json(value)
    return str(value)
