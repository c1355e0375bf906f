"""Measures nybble beside its peers, and prints a table of ratios. Linux only."""

import argparse
import json
import os
import re
import time
from dataclasses import asdict
from pathlib import Path

import decoding
import loads
import nights
import package
import postgres
import readers
import scripts
import star
from bench import BENCHES, Bench, cpu_levels, remove, say
from chart import chart
from findings import GROUPS, Bar, Findings, Row, table

PARTS = {
    "load": loads.one_file,
    "memory": loads.memory,
    "cat": decoding.cat,
    "peers": readers.peers,
    "threads": decoding.threads,
    "projection": decoding.projection,
    "start": decoding.start,
    "shapes": decoding.shapes,
    "framings": decoding.framings,
    "night": nights.reference_night,
    "upsert": nights.upsert,
    "large-night": nights.large_night,
    "scripts": scripts.all_of_them,
    "star": star.lookups,
    "python": package.python,
    "spark": package.spark,
    "growth": decoding.growth,
    "postgres-append": postgres.append,
    "postgres-upsert": postgres.upsert,
    "postgres-undo": postgres.undo,
    "postgres-night": postgres.night,
}
DOCS = BENCHES.parent / "docs"


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = re.sub(r"\((R|TM)\)", "", model[1]) if model else os.uname().machine
    return f"{name}, {os.cpu_count()} cores, {decoding.LEVELS[cpu_levels()[0]]}"


def measure(bench: Bench, parts: list[str]) -> Findings:
    """Runs these parts. The others' findings are those of earlier runs of the same binary, if there were any."""
    binary = bench.nybble.stat()
    folder = bench.folder / "findings" / f"{binary.st_size}-{binary.st_mtime_ns}-{bench.scale}"
    folder.mkdir(parents=True, exist_ok=True)
    for part in parts:
        started = time.monotonic()
        found = PARTS[part](bench)
        (folder / part).write_text(json.dumps(asdict(found)))
        remove(bench.folder / "scratch")
        say(f"{part}, in {time.monotonic() - started:.0f} s:\n{table(found.rows)}")
    saved = [json.loads((folder / part).read_text()) for part in PARTS if (folder / part).exists()]
    return Findings([Row(**row) for s in saved for row in s["rows"]], [Bar(**bar) for s in saved for bar in s["bars"]])


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/compare", description=__doc__)
    parser.add_argument("nybble", type=Path, help="a release build")
    parser.add_argument(
        "folder", type=Path, help="where inputs, peers and findings are kept: 9 GB, and 15 more for a while"
    )
    parser.add_argument("--parts", nargs="*", choices=PARTS, help="default: all")
    parser.add_argument("--postgres", default="", metavar="URL", help="a superuser's, for the postgres- parts")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the inputs' sizes, for a trial")
    parser.add_argument("--write-docs", action="store_true", help="put the table and the chart in docs/")
    arguments = parser.parse_args()
    if not os.access(arguments.nybble, os.X_OK):
        parser.error(f"{arguments.nybble} is not a program: build it with `cargo build --release`")
    if arguments.write_docs and arguments.scale != 1:
        parser.error("the table's rows name the full sizes, so --write-docs takes no --scale")
    bench = Bench(arguments.nybble.resolve(), arguments.folder.resolve(), arguments.scale, arguments.postgres)
    possible = [part for part in PARTS if bench.postgres or not part.startswith("postgres-")]
    if not set(arguments.parts or []) <= set(possible):
        parser.error("the postgres- parts need --postgres")

    found = measure(bench, possible if arguments.parts is None else arguments.parts)
    print(f"Machine: {machine()}.\n\n{table(found.rows)}", end="")
    if found.bars:
        path = (DOCS if arguments.write_docs else bench.folder) / "speed.svg"
        path.write_text(chart(sorted(found.bars, key=lambda bar: GROUPS.index(bar.group)), machine()))
        say(f"the chart is {path}")
    if arguments.write_docs:
        text = f"Machine: {machine()}.\n\n{table([row for row in found.rows if row.is_for_users])}"
        before, mark, rest = (DOCS / "performance.md").read_text().partition("<!-- table -->\n")
        (DOCS / "performance.md").write_text(before + mark + text + rest[rest.index("<!-- end -->") :])


if __name__ == "__main__":
    main()
