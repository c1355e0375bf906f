"""Times a run with one new file among many loaded ones, against `ls -l` plus the same run in an empty inbox."""

import argparse
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

PIPELINE = """
[[source]]
table = "sales"
files = "inbox/SALES.*"
copybook = "sales.cpy"
encoding = "ascii"

[[publish]]
from = "stage.sales"
to = "dbo.sales"
"""


def seconds(command: list[str], folder: Path) -> float:
    started = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.perf_counter() - started


def send(site: Path, number: int) -> Path:
    path = site / "inbox" / f"SALES.{number}"
    path.write_text(f"{number:09}")
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nybble", type=Path)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    run = [str(arguments.nybble.resolve()), "run", "night.toml"]

    with tempfile.TemporaryDirectory() as scratch:
        full, empty = Path(scratch, "full"), Path(scratch, "empty")
        (full / "inbox").mkdir(parents=True)
        (full / "sales.cpy").write_text("01 SALE.\n 05 ID PIC 9(9).\n")
        (full / "night.toml").write_text(PIPELINE)
        shutil.copytree(full, empty)
        for number in range(arguments.files):
            send(full, number)
        print(f"loading {arguments.files:,} files: {seconds(run, full):.2f}s")

        rounds = []
        for number in range(arguments.files, arguments.files + arguments.rounds):
            send(full, number)
            alone = send(empty, number)
            rounds.append((seconds(run, full), seconds(["ls", "-l", "inbox"], full), seconds(run, empty)))
            alone.unlink()
        count = [run[0], "query", "SELECT count(DISTINCT id) FROM sales", "--to", "csv"]
        loaded = int(subprocess.run(count, cwd=full, check=True, capture_output=True).stdout.split()[-1])
        if loaded != arguments.files + arguments.rounds:
            raise SystemExit(f"the table has {loaded} rows")

    among_many, listing, by_itself = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"one new file among them: {among_many:.3f}s; ls -l: {listing:.3f}s; in an empty inbox: {by_itself:.3f}s")
    print(f"ratio: {among_many / (listing + by_itself):.2f}")


if __name__ == "__main__":
    main()
