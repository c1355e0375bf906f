"""The Python package against the binary, and Spark through it against itself and Cobrix."""

import shlex
import statistics

import installing
import readers
from bench import MB, Bench
from decoding import against, decode
from findings import Findings, Row, figure
from shapes import SALES, Input, repeated, sample
from timing import Command, Time, Words, interleave


def python(bench: Bench) -> Findings:
    sales = repeated(bench, SALES, 1000)
    sales.check(bench)
    script: Words = [installing.wheel(bench), installing.SOURCES / "wheel_table.py", *sales.files, SALES.copybook]
    kept = bench.scratch("sales.arrow")
    to_file = shlex.join(map(str, decode(bench, sales, "arrow").words)) + f" > {shlex.quote(str(kept))}"
    times = interleave(
        9,
        {
            "whole": Command([*script, "whole"], times_itself=True),
            "batches": Command([*script, "batches"], times_itself=True),
            "dropped": decode(bench, sales, "arrow"),
            "kept": Command(["sh", "-c", to_file], before=lambda: kept.unlink(missing_ok=True)),
        },
    )
    whole, batches = "Time of `pyarrow.table(nybble.read(...))` of 1 GB", "Time of the same rows a batch at a time"
    return Findings(
        [
            against(
                f"{whole}, to `decode --to arrow` into a file", times["whole"], times["kept"], at_most=1.3
            ).for_users(),
            against(
                f"{whole}, to `decode --to arrow` into /dev/null", times["whole"], times["dropped"], at_most=1.3
            ).for_users(),
            against(
                f"{batches}, to `decode --to arrow` into /dev/null", times["batches"], times["dropped"], at_most=1.3
            ).for_users(),
        ]
    )


def spark(bench: Bench) -> Findings:
    sales, half = repeated(bench, SALES, 1000), sample(bench, SALES, bench.scaled(1_000_000))
    sales.check(bench)
    script: Words = [installing.wheel(bench), installing.SOURCES / "spark_noop.py"]
    commands = {
        n: Command([*script, n, *sales.files, SALES.copybook, str(sales.rows)], times_itself=True) for n in "12"
    }

    def on_both_cores(source: Input) -> Words:
        one = shlex.join(map(str, readers.cobrix(bench)[0].timed(source.files[0])))
        return ["sh", "-c", f"{one} & other=$!; {one} && wait $other"]

    times = interleave(
        3, commands | {"cobrix": Command(on_both_cores(half), idle=on_both_cores(sample(bench, SALES, 5)))}
    )

    def speeds(size: int, runs: list[Time]) -> list[float]:
        return [size / MB / time.wall for time in runs]

    def row(work: str, above: list[float], below: list[float], at_least: float) -> Row:
        detail = f"{figure(statistics.median(above))} to {figure(statistics.median(below))} MB/s"
        return Row(work, [a / b for a, b in zip(above, below, strict=True)], detail, at_least).for_users()

    one, two = speeds(sales.size, times["1"]), speeds(sales.size, times["2"])
    return Findings(
        [
            row("Speed of Spark to its `noop` sink with two executors, to one", two, one, 1.6),
            row(
                "Speed of that to Cobrix's decoders alone, on the same two cores",
                two,
                speeds(2 * half.size, times["cobrix"]),
                5,
            ),
        ]
    )
