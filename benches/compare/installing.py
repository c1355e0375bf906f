"""The peers, installed in the benchmark's folder and nowhere else."""

import shutil
import sys
from pathlib import Path

from bench import BENCHES, Bench
from timing import output

SOURCES = BENCHES / "peers"


def need(program: str, package: str) -> str:
    path = shutil.which(program)
    if not path:
        raise SystemExit(f"the benchmark needs {program}: install {package}")
    return path


def python(bench: Bench) -> Path:
    """An interpreter that has DuckDB, Polars, ebcdic-parser and ztract."""

    def make(folder: Path) -> None:
        output([sys.executable, "-m", "venv", folder])
        output([folder / "bin/pip", "install", "--no-deps", "-r", SOURCES / "requirements.txt"])

    return bench.cached("peers/python", make) / "bin/python"


def wheel(bench: Bench) -> Path:
    """An interpreter that has Spark, and this checkout's package, which is built again for each new binary."""

    def make(folder: Path) -> None:
        output([sys.executable, "-m", "venv", folder])
        output([folder / "bin/pip", "install", "pyspark==4.3.0", "pyarrow==27.0.0", "pandas==3.1.2"])

    folder = bench.cached("peers/spark", make)

    def install(mark: Path) -> None:
        output([folder / "bin/pip", "install", "--force-reinstall", "--no-deps", BENCHES.parent])
        mark.touch()

    bench.cached(f"peers/spark/for-{bench.nybble.stat().st_mtime_ns}", install)
    return folder / "bin/python"


def cobrix_jar(bench: Bench) -> Path:
    need("java", "a JDK, such as Debian's default-jdk-headless")
    return next(python(bench).parents[1].glob("lib/*/site-packages/ztract/engine/ztract-engine.jar"))


def cobrix_classes(bench: Bench) -> Path:
    javac, jar = need("javac", "a JDK, such as Debian's default-jdk-headless"), cobrix_jar(bench)
    return bench.cached("peers/cobrix", lambda out: output([javac, "-cp", jar, "-d", out, SOURCES / "Cobrix.java"]))


def gnucobol(bench: Bench) -> Path:
    cobc = need("cobc", "GnuCOBOL, such as Debian's gnucobol")
    flags = ["-x", "-O2", "-fsign=EBCDIC", "-fbinary-size=2-4-8", "-fnotrunc", "-I", str(BENCHES / "shapes")]
    return bench.cached("peers/moves", lambda out: output([cobc, *flags, "-o", out, SOURCES / "moves.cob"]))


def copybook_arrow(bench: Bench) -> Path:
    def make(program: Path) -> None:
        folder = program.with_name("copybook-arrow")
        shutil.copytree(SOURCES / "copybook-arrow", folder, dirs_exist_ok=True)
        output([need("cargo", "Rust"), "build", "--release", "--target-dir", "target"], folder)
        shutil.copy(folder / "target/release" / program.name, program)

    return bench.cached("peers/copybook-arrow-peer", make)
