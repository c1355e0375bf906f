"""Packs a built binary with the manual and the examples: archive.py BINARY TARGET FOLDER."""

import shutil
import sys
import tempfile
from pathlib import Path

import tomllib

REPOSITORY = Path(__file__).resolve().parents[1]
FILES = ["README.md", "CHANGELOG.md", "LICENSE-MIT", "LICENSE-APACHE", "codecs/src/text/tables/LICENSE-UNICODE"]
FOLDERS = ["docs", "fixtures/night", "fixtures/tutorial"]

binary, target, out = Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]).absolute()
version = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["workspace"]["package"]["version"]
name = f"nybble-{version}-{target}"
with tempfile.TemporaryDirectory() as scratch:
    content = Path(scratch, name)
    for folder in FOLDERS:
        shutil.copytree(REPOSITORY / folder, content / folder, ignore=shutil.ignore_patterns("warehouse"))
    for file in [binary, *(REPOSITORY / file for file in FILES)]:
        shutil.copy(file, content)
    print(shutil.make_archive(str(out / name), "zip" if binary.suffix == ".exe" else "gztar", scratch, name))
