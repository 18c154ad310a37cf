"""Trains with an installed nearhop, in an environment that has nothing else but NumPy."""

import ctypes
import importlib.metadata
import json
import os
import subprocess
import sys
from pathlib import Path

# The system's oneTBB stands for the copy of another package.
ctypes.CDLL("libtbb.so.12", os.RTLD_GLOBAL)

import nearhop as nh  # noqa: E402

PACKAGE = Path(nh.__file__).parent
SYSTEM_LIBRARIES = ("ld-linux", "libc.", "libgcc_s.", "libm.", "libstdc++.", "libz.")


def command(line: str) -> dict[str, float]:
    program = Path(sys.prefix, "bin", "nearhop")
    report: dict[str, float] = json.loads(
        subprocess.check_output([program, *line.split(), "--json"])
    )
    return report


def check_files() -> None:
    assert PACKAGE.is_relative_to(sys.prefix)
    names = {file.name for file in importlib.metadata.files("nearhop") or []}
    assert {"py.typed", "_core.pyi", "LICENSE", "pybind11"} <= names
    [module] = PACKAGE.glob("_core.*.so")
    for line in subprocess.check_output(["ldd", module], text=True).splitlines():
        assert (
            "=>" not in line or sys.prefix in line or line.strip().startswith(SYSTEM_LIBRARIES)
        ), line


def train_by_the_command() -> None:
    command("generate --nodes 3000 -o graph.npz")
    assert command("train graph.npz --model gcn -o gcn.safetensors")["test_accuracy"] > 0.7


def train_from_python() -> None:
    _, result = nh.train(nh.read_data("graph.npz"), model="sage", epochs=50)
    assert result.test["accuracy"] > 0.7


check_files()
train_by_the_command()
train_from_python()
print(f"nearhop {nh.__version__} works as installed, on {', '.join(nh.devices())}")
