"""Reads a file into a table, and prints the wall and CPU seconds of that alone: wheel_table.py FILE COPYBOOK whole|batches."""

import sys
import time

import nybble
import pyarrow

file, copybook, how = sys.argv[1:]
wall, cpu = time.perf_counter(), time.process_time()
rows = nybble.read(file, copybook, threads=2)
kept = pyarrow.table(rows) if how == "whole" else sum(map(len, pyarrow.RecordBatchReader.from_stream(rows)))
print(time.perf_counter() - wall, time.process_time() - cpu)
