#!/usr/bin/env python3
"""Times `nybble decode` beside `cat` on a generated file, and measures its heap. Linux only."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

PAIRS = 11


def seconds(command: list[str], simd: str) -> float:
    environment = os.environ | {"NYBBLE_SIMD": simd}
    start = time.perf_counter()
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def compare(label: str, ours: list[str], peer: list[str], simd: str) -> None:
    """Runs the two in turn, so that a change in the machine's speed affects both."""
    pairs = [(seconds(ours, simd), seconds(peer, simd)) for _ in range(PAIRS + 1)][1:]
    ratios = [own / other for own, other in pairs]
    own, other = (statistics.median(times) for times in zip(*pairs, strict=True))
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(f"{label:<24}{statistics.median(ratios):.2f} ({spread}), {own:.3f} s against {other:.3f} s", flush=True)


def peak_heap(command: list[str]) -> int:
    """The most anonymous memory that was resident, in KiB. The mapped input is not counted."""
    peak = 0
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            peak = max([peak, *(int(line.split()[1]) for line in lines if line.startswith("RssAnon"))])
            time.sleep(0.005)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    return peak


def levels() -> list[str]:
    features = Path("/proc/cpuinfo").read_text().split()
    vector = [level for level, feature in [("avx512", "avx512vbmi"), ("avx2", "avx2")] if feature in features]
    return [*vector, "scalar"]


def measure(nybble: str, copybook: str, size: int, folder: Path) -> None:
    rows = size // json.loads(subprocess.check_output([nybble, "layout", copybook, "--json"]))["record_length"]
    fixed, rdw, tenth = (str(folder / name) for name in ["fixed", "rdw", "tenth"])
    for path, count, framing in [(fixed, rows, "fixed"), (rdw, rows, "rdw"), (tenth, rows // 10, "fixed")]:
        flags = ["--copybook", copybook, "--rows", str(count), "--format", framing, "-o", path]
        subprocess.run([nybble, "generate", *flags], check=True)

    def decode(path: str, *flags: str) -> list[str]:
        return [nybble, "decode", path, "--copybook", copybook, "--threads", "2", *flags]

    for simd in levels():
        compare(f"{simd} / cat", decode(fixed, "--to", "none"), ["cat", fixed], simd)
    compare("rdw / fixed", decode(rdw, "--to", "none", "--format", "rdw"), decode(fixed, "--to", "none"), levels()[0])
    small, large = (peak_heap(decode(path, "-o", str(folder / "out.parquet"))) for path in [tenth, fixed])
    print(f"{'heap at 10x, to Parquet':<24}{large / small:.2f}, {large >> 10} MiB against {small >> 10} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nybble", help="a release build")
    parser.add_argument("copybook")
    parser.add_argument("--megabytes", type=int, default=1000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(arguments.nybble, arguments.copybook, arguments.megabytes * 1_000_000, Path(folder))


if __name__ == "__main__":
    main()
