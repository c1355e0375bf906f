"""Runs each line of a file as a script in DuckDB, and prints the line's number before each row of its result.

A few nested subqueries make DuckDB fail one of its own assertions. Such a line gives the one row `failed`.
"""

import csv
import sys
from pathlib import Path

import duckdb

output = csv.writer(sys.stdout, lineterminator="\n")
settings: dict[str, str | bool | int | float | list[str]] = {
    "default_null_order": "nulls_first_on_asc_last_on_desc",
    "threads": 1,
}
for number, script in enumerate(Path(sys.argv[1]).read_text().splitlines()):
    with duckdb.connect(config=settings) as connection:
        try:
            rows = connection.execute(f"CREATE SCHEMA stage; {script}").fetchall()
        except (duckdb.InternalException, duckdb.NotImplementedException):
            rows = [("failed",)]
    output.writerows((number, *row) for row in rows)
