"""What a table is measured with: the programs, the peers, the inputs and the user's choices."""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from suite import Suite

BUILDS = Path(__file__).resolve().parent.parent / "build"
COMMAND = BUILDS / "release" / "nearhop"
MPI_COMMAND = BUILDS / "mpi" / "nearhop"
PROGRAMS = BUILDS / "release" / "benchmarks"


@dataclass(frozen=True)
class Bench:
    suite: Suite
    # The Python of each peer that was named.
    peers: Mapping[str, str]
    threads: int
    graphs: Sequence[str]
    kinds: Sequence[str]
    widths: Sequence[int]
    rows: Sequence[str]
    cases: str

    @property
    def frameworks(self) -> dict[str, str]:
        return {name: self.peers[name] for name in ("torch", "dgl") if name in self.peers}

    @property
    def samplers(self) -> dict[str, str]:
        """PyG samples only with pyg-lib, which is built for few releases of torch."""
        with_pyg_lib = {"torch": self.peers["pyg_lib"]} if "pyg_lib" in self.peers else {}
        return self.frameworks | with_pyg_lib

    @property
    def libraries(self) -> dict[str, str]:
        """Ours first."""
        return {"nearhop": sys.executable, **self.frameworks, "scipy": sys.executable}

    @cached_property
    def limits(self) -> dict[str, float]:
        """The machine's `bytes_per_second` and `peak_flops`."""
        return self.probe("limits")

    def probe(self, what: str) -> dict[str, Any]:
        command = [str(PROGRAMS / "dense_benchmark"), what, str(self.threads)]
        return dict(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))
