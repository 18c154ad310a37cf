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


def fingerprint(tidy: str, entry: dict[str, str]) -> str:
    """Covers the tool, its settings, the flags and every file read, but not the checkout's path."""
    command = shlex.split(entry["command"])
    del command[command.index("-o") : command.index("-o") + 2]
    rule = output_of([*command, "-M"], entry["directory"])
    files = shlex.split(rule.replace("\\\n", " "))[1:]
    parts = [
        output_of([tidy, "--version"]),
        output_of([tidy, "--dump-config", entry["file"], "--"]),
        entry["command"].replace(str(ROOT), ""),
        *EXTRA_FLAGS,
        *(digest_of(Path(entry["directory"], name)) for name in files),
    ]
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()


def passes(tidy: str, build: Path, cache: Path, entry: dict[str, str]) -> bool:
    stamp = cache / fingerprint(tidy, entry)
    if stamp.exists():
        return True
    command = [tidy, "-p", str(build), "--quiet", *(f"--extra-arg={flag}" for flag in EXTRA_FLAGS)]
    result = subprocess.run([*command, entry["file"]], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout + result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    tidy, build, cache = sys.argv[1], Path(sys.argv[2]).resolve(), Path(sys.argv[3])
    cache.mkdir(parents=True, exist_ok=True)
    entries = json.loads((build / "compile_commands.json").read_text())
    ours = [entry for entry in entries if not Path(entry["file"]).is_relative_to(build)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(functools.partial(passes, tidy, build, cache), ours))
    print(f"clang-tidy: {sum(results)} of {len(results)} files are clean")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
