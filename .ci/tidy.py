"""Runs clang-tidy on each compiled file, unless it has passed with the same inputs.

Usage: tidy.py CLANG_TIDY BUILD_FOLDER CACHE_FOLDER
"""

import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent
# One SIMD target is enough, since all compile the same text. .clang-tidy says what is an error.
EXTRA_FLAGS = ("-DNEARHOP_ONE_SIMD_TARGET", "-Wno-error")
# Parsing these takes a third of the time or more, and nothing in them is ever reported.
LIBRARY_HEADERS = (
    *("algorithm", "array", "atomic", "chrono", "cmath", "filesystem", "functional", "map"),
    *("memory", "mutex", "numeric", "optional", "span", "string", "unordered_map", "vector"),
    *("fmt/format.h", "fmt/ranges.h", "gmock/gmock.h", "CLI/CLI.hpp", "nlohmann/json.hpp"),
    *("pybind11/pybind11.h", "pybind11/numpy.h"),
)
FEWEST_TO_PRECOMPILE = 4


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
        self.path, self.folder = entry["file"], entry["directory"]
        compiler, *flags = shlex.split(entry["command"])
        self.flags = tuple(flags[: flags.index("-o")])
        rule = output_of([compiler, *self.flags, "-M", self.path], self.folder)
        self.files_read = shlex.split(rule.replace("\\\n", " "))[1:]
        # The tool, its settings, the flags and every file read, but not the checkout's path.
        parts = [
            *describe(tidy, Path(self.path).parent),
            entry["command"].replace(str(ROOT), ""),
            *EXTRA_FLAGS,
            *(digest_of(Path(self.folder, name)) for name in self.files_read),
        ]
        self.fingerprint = hashlib.sha256("\n".join(parts).encode()).hexdigest()

    def reads(self, header: str) -> bool:
        return any(name.endswith(f"/{header}") for name in self.files_read)


def precompile(tidy: str, scratch: Path, sources: list[Source]) -> list[str]:
    """Flags that save parsing the libraries that most of these like sources use."""
    if len(sources) < FEWEST_TO_PRECOMPILE:
        return []
    first = sources[0]
    header, result = (scratch / f"{first.fingerprint}.{suffix}" for suffix in ("h", "pch"))
    common = [
        name for name in LIBRARY_HEADERS if 2 * sum(s.reads(name) for s in sources) > len(sources)
    ]
    header.write_text("".join(f"#include <{name}>\n" for name in common))
    options = ["-w", "-fpch-instantiate-templates", "-x", "c++-header"]
    clang = tidy.replace("clang-tidy", "clang++")
    command = [clang, *first.flags, *EXTRA_FLAGS, *options, str(header), "-o", str(result)]
    output_of(command, first.folder)
    return ["-include-pch", str(result)]


def passes(tidy: str, build: Path, cache: Path, source: Source, flags: list[str]) -> bool:
    extra = [f"--extra-arg={flag}" for flag in (*EXTRA_FLAGS, *flags)]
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
    ours = [entry for entry in entries if not Path(entry["file"]).is_relative_to(build)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool, TemporaryDirectory() as scratch:
        groups = defaultdict(list)
        for source in pool.map(functools.partial(Source, tidy), ours):
            if not (cache / source.fingerprint).exists():
                groups[source.flags].append(source)
        group_flags = pool.map(functools.partial(precompile, tidy, Path(scratch)), groups.values())
        checks = [
            pool.submit(passes, tidy, build, cache, source, flags)
            for sources, flags in zip(groups.values(), group_flags, strict=True)
            for source in sources
        ]
        failures = sum(not check.result() for check in checks)
    print(f"clang-tidy: {len(ours) - failures} of {len(ours)} files are clean")
    return 0 if ours and not failures else 1


if __name__ == "__main__":
    sys.exit(main())
