"""What the jobs share: their nodes' classes and vectors, and the running of commands."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from sweep.feature import Call, Case

CLASSES = 4


def node_classes(case: Case) -> Any:
    return CLASSES * np.arange(case.inputs.num_nodes) // case.inputs.num_nodes


def node_vectors(case: Case) -> Any:
    """Noise, with a hint of each node's class."""
    x = case.inputs.values(0, case.inputs.num_nodes, case.width)
    x[np.arange(len(x)), node_classes(case) % case.width] += 0.5
    return x


def job(call: Call) -> Callable[[], Call]:
    """A job starts from its inputs each time, and so prepares nothing."""
    return lambda: call


def file_of(case: Case, name: str) -> Path:
    return case.inputs.folder / f"job-{case.graph}-{name}"


def output_of(*command: object) -> bytes:
    return subprocess.run(list(map(str, command)), check=True, capture_output=True).stdout


def by_command(*arguments: object) -> bytes:
    from bench import COMMAND
    from nearhop import num_threads

    return output_of(COMMAND, *arguments, "--threads", num_threads(), "--json")


def by_script(module: str, *arguments: object) -> bytes:
    """A peer's script, which pays for starting Python and for its imports."""
    return output_of(sys.executable, "-m", module, *arguments)
