"""Reads a file through Spark to its noop sink: spark_noop.py EXECUTORS FILE COPYBOOK ROWS.

It prints the wall seconds of the second job, as the first waits for the JVM's compiler, and 0 for its CPU time.
"""

import os
import sys
import time

import nybble.spark
from pyspark.sql import Observation, SparkSession
from pyspark.sql.functions import count, lit

executors, file, copybook, rows = sys.argv[1:]
os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_SCALA_VERSION": "2.13", "PYSPARK_PYTHON": sys.executable}
# A core for each executor. Otherwise one alone would have a second for its Python worker.
cores = sorted(os.sched_getaffinity(0))[: int(executors)]
os.sched_setaffinity(0, cores)
builder = SparkSession.builder.master(f"local-cluster[{executors},1,2048]")
builder = builder.config("spark.ui.enabled", "false").config("spark.ui.showConsoleProgress", "false")
spark = builder.config("spark.scheduler.minRegisteredResourcesRatio", "1").getOrCreate()
nybble.spark.register(spark)


def job() -> float:
    start, counted = time.perf_counter(), Observation()
    frame = spark.read.format("nybble").option("copybook", copybook).load(file)
    frame.observe(counted, count(lit(1)).alias("rows")).write.format("noop").mode("append").save()
    seconds = time.perf_counter() - start
    if counted.get["rows"] != int(rows):
        raise SystemExit(f"Spark read {counted.get['rows']} rows of {rows}")
    return seconds


job()
print(job(), 0)
