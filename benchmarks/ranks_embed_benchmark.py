"""FastRP on several ranks of one machine, beside one process: its speed, and each rank's memory."""

import json
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import nearhop
from embed_benchmark import MEASURE
from suite import Suite
from tables import print_table

ROUNDS = 3
JOB = ("--method=fastrp", "--dim=256", "--json")
MPIRUN = ("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none")


@dataclass(frozen=True)
class Run:
    seconds: float
    peak: int
    manifest: dict[str, Any]


def embed(command: Path, ranks: int, threads: int, folder: Path, *arguments: object) -> Run:
    """The seconds include starting up, and the peak is that of the largest rank."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    launcher = [*MPIRUN, "-n", ranks] if ranks > 1 else []
    job = ["embed", *arguments, *JOB, f"--threads={threads}", "-o", folder / "out.npz"]
    line = [*launcher, sys.executable, "-S", "-c", MEASURE, command, *job]
    start = time.perf_counter()
    printed = subprocess.check_output(list(map(str, line)), text=True).splitlines()
    seconds = time.perf_counter() - start
    manifest = json.loads((folder / "out.npz.manifest.json").read_text())
    return Run(seconds, max(int(text) for text in printed if text.isdigit()), manifest)


def run(suite: Suite, command: Path, graph: str = "products") -> None:
    dataset, store, folder = suite.dataset(graph), suite.cache / "ranks.nhg", suite.cache / "ranks"
    convert = [str(command), "convert", str(dataset), "--undirected", f"--output={store}"]
    subprocess.run(convert, check=True, stdout=subprocess.DEVNULL)

    def kept(ranks: int) -> tuple[object, ...]:
        path = suite.cache / f"ranks-{ranks}.parts"
        partition = [str(command), "partition", str(store), f"--parts={ranks}", f"--output={path}"]
        subprocess.run(partition, check=True, stdout=subprocess.DEVNULL)
        return (store, "--partition", path)

    # The input, the partition, the ranks, the threads of each, and the arguments.
    alone = [("store", "", 1, 2, (store,)), (".npz", "", 1, 2, (dataset,))]
    pairs = [
        ("store", "kept", 2, 1, kept(2)),
        ("store", "included", 2, 1, (store,)),
        (".npz", "included", 2, 1, (dataset,)),
    ]
    fours = [("store", "included", 4, 1, (store,)), (".npz", "included", 4, 1, (dataset,))]
    runs: dict[Any, list[Run]] = {}
    samples: dict[int, Any] = {}
    for case in (alone + pairs) * ROUNDS + fours:
        source, _, ranks, threads, arguments = case
        print(f"timing {ranks} x {threads} from the {source}", file=sys.stderr)
        runs.setdefault(case, []).append(embed(command, ranks, threads, folder, *arguments))
        if ranks not in samples:
            samples[ranks] = nearhop.read_embedding(folder / "out.npz").vectors[::100].copy()
            np.testing.assert_allclose(samples[ranks], samples[1], atol=1e-4)

    def seconds(case: Any) -> float:
        return statistics.median(each.seconds for each in runs[case])

    def peak(case: Any) -> int:
        return max(each.peak for each in runs[case])

    table = []
    for case in sorted(runs, key=lambda case: case[0], reverse=True):
        source, partition, ranks, threads, _ = case
        single = next(other for other in alone if other[0] == source)
        manifest = runs[case][-1].manifest
        table.append(
            [
                *(source, f"{ranks} x {threads}", partition),
                *(f"{seconds(case):.2f}", f"{seconds(single) / seconds(case):.0%}"),
                " / ".join(f"{stage:.2f}" for stage in manifest["seconds"].values()),
                *(f"{peak(case) / 1e6:,.0f}", f"{peak(case) / peak(single):.0%}"),
                f"{manifest['ranks']['bytes_sent'] / 1e6:,.0f}",
            ]
        )
    print_table(
        f"FastRP on {graph}, 256 wide, from the launch to synced output. Four ranks run once.",
        [
            *("Input", "Ranks x threads", "Partition", "Seconds", "Speed"),
            *("Read / partition / embed / write", "Peak of a rank, MB", "Share", "Sent, MB"),
        ],
        table,
    )
    shutil.rmtree(folder)
    store.unlink()
