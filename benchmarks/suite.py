"""The graphs that speed is measured on, each kept as CSR arrays in a cache folder."""

import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

GENERATED = ("citation", "social", "products")
REAL = {
    "arxiv_ai": "structure/arxiv_ai.npz",
    "cnr-2000": "structure/cnr-2000.txt.gz",
    "road_florida": "structure/road_florida.npz",
    "gowalla_train": "structure/gowalla_train.npz",
    "tolokers": "nodes/tolokers.npz",
}
GRAPHS = (*GENERATED, *REAL)
WIDTHS = (16, 40, 64, 100, 128, 256)


@dataclass(frozen=True)
class Suite:
    command: Path
    data: Path
    cache: Path

    def has(self, name: str) -> bool:
        return name in GENERATED or (self.data / REAL[name]).exists()

    def dataset(self, name: str) -> Path:
        """A file that `nearhop train` reads."""
        if name not in GENERATED:
            return self.data / "nodes" / f"{name}.npz"
        path = self.cache / f"{name}.npz"
        if not path.exists():
            flags = [] if name == "citation" else ["--features", "0"]
            generate = [str(self.command), "generate", "--preset", name, "-o", str(path), *flags]
            subprocess.run(generate, check=True, stdout=subprocess.DEVNULL)
        return path

    def csr(self, name: str) -> Path:
        """A file of `offsets` and `src`, both int32, with sorted rows."""
        path = self.cache / f"{name}.csr.npz"
        if not path.exists():
            source = self.dataset(name) if name in GENERATED else self.data / REAL[name]
            matrix = read_matrix(source)
            matrix.sort_indices()
            np.savez(path, offsets=matrix.indptr.astype("i4"), src=matrix.indices.astype("i4"))
        return path


def read_matrix(path: Path) -> Any:
    if path.suffix == ".gz":
        src, dst = np.loadtxt(path, dtype=np.int64).T
    else:
        arrays = np.load(path)
        if "indptr" in arrays:
            return scipy.sparse.load_npz(path).tocsr()
        if "edge_index" in arrays:
            src, dst = arrays["edge_index"]
        else:
            pairs = arrays["edges"]
            src, dst = np.concatenate([pairs, pairs[:, ::-1]]).T
    size = int(max(src.max(), dst.max())) + 1
    return scipy.sparse.csr_array((np.ones(len(src), np.float32), (dst, src)), shape=(size, size))
