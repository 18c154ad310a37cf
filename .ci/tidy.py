"""Runs clang-tidy on each compilation, unless it has passed with the same inputs.

Usage: tidy.py CLANG_TIDY BUILD_FOLDER CACHE_FOLDER
"""

import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# One SIMD target is enough, since all compile the same text. .clang-tidy says what is an error.
EXTRA_FLAGS = ("-DNEARHOP_ONE_SIMD_TARGET", "-Wno-error")


def output_of(command: list[str], folder: str | Path = ROOT) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


@functools.cache
def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@functools.cache
def describe(tidy: str, folder: Path) -> tuple[str, str]:
    """The tool's version, and its settings for the files of a folder."""
    settings = output_of([tidy, "--dump-config", str(folder / "any.cpp"), "--"])
    return output_of([tidy, "--version"]), settings


class Source:
    """An entry of compile_commands.json."""

    def __init__(self, tidy: str, entry: dict[str, str]) -> None:
        self.path, folder = entry["file"], entry["directory"]
        compiler, *flags = shlex.split(entry["command"])
        rule = output_of([compiler, *flags[: flags.index("-o")], "-M", self.path], folder)
        files_read = shlex.split(rule.replace("\\\n", " "))[1:]
        # The tool, its settings, the flags and every file read, but not the checkout's path.
        parts = [
            *describe(tidy, Path(self.path).parent),
            entry["command"].replace(str(ROOT), ""),
            *EXTRA_FLAGS,
            *(digest_of(Path(folder, name)) for name in files_read),
        ]
        self.fingerprint = hashlib.sha256("\n".join(parts).encode()).hexdigest()


def passes(tidy: str, build: Path, cache: Path, source: Source) -> bool:
    extra = [f"--extra-arg={flag}" for flag in EXTRA_FLAGS]
    command = [tidy, "-p", str(build), "--quiet", *extra, source.path]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout + result.stderr, flush=True)
        return False
    (cache / source.fingerprint).touch()
    return True


def main() -> int:
    tidy, build, cache = sys.argv[1], Path(sys.argv[2]).resolve(), Path(sys.argv[3])
    cache.mkdir(parents=True, exist_ok=True)
    entries = json.loads((build / "compile_commands.json").read_text())
    # Libraries that were fetched lie under _deps.
    ours = [entry for entry in entries if "_deps" not in Path(entry["file"]).parts]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        sources = pool.map(functools.partial(Source, tidy), ours)
        changed = [source for source in sources if not (cache / source.fingerprint).exists()]
        passed = pool.map(functools.partial(passes, tidy, build, cache), changed)
        failures = sum(not each for each in passed)
    print(f"clang-tidy: {len(ours) - failures} of {len(ours)} compilations are clean")
    return 0 if ours and not failures else 1


if __name__ == "__main__":
    sys.exit(main())
