"""ProNE, FastRP and Cleora from file to file: beside their peers, and within a memory limit."""

import filecmp
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from edge_files import write_edges
from embedding_quality import LABELLED, micro_f1
from ledger import record
from processes import WARM_ALLOCATOR
from suite import data_folder
from tables import print_table

PEERS = {
    "prone-paper": "SciPy, the paper's steps",
    "prone": "SciPy, our steps",
    "fastrp": "SciPy",
    "cleora": "pycleora",
}
# The numbers of ids and of rows.
SIZES = ((30_000, 2_000_000), (200_000, 2_000_000))
ROUNDS = 3
# The same, with a limit in bytes. The first has the room of the second for each node, beside what
# any process needs.
SCALES = ((500_000, 5_000_000, 130_000_000), (5_000_000, 50_000_000, 850_000_000))

# A child's peak starts at its parent's size, so the parent must be small.
MEASURE = (
    "import os, resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    # One write, since the lines of several ranks would otherwise run together.
    "os.write(1, b'%d\\n' % (resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10))"
)


def our_seconds(
    command: Path, method: str, edges: Path, output: Path, threads: int
) -> tuple[float, float]:
    """For the whole process, and from the start of the job."""
    arguments = ["embed", str(edges), f"--output={output}", f"--method={method}"]
    output.unlink(missing_ok=True)
    start = time.perf_counter()
    done = subprocess.run(
        [command, *arguments, f"--threads={threads}", "--json"], check=True, capture_output=True
    )
    return time.perf_counter() - start, sum(json.loads(done.stdout)["seconds"].values())


def peer_seconds(python: str, method: str, edges: Path, output: Path, threads: int) -> float:
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    environment |= dict.fromkeys(("OMP_NUM_THREADS", "POLARS_MAX_THREADS"), str(threads))
    environment["GLIBC_TUNABLES"] = WARM_ALLOCATOR
    output.unlink(missing_ok=True)
    script = Path(__file__).with_name("embed_contenders.py")
    return float(subprocess.check_output([python, script, method, edges, output], env=environment))


def run(command: Path, folder: Path, python: str, threads: int) -> None:
    data = data_folder()
    cases: dict[str, tuple[Path, Path | None]] = {
        name: (data / edges, data / labels)
        for name, (edges, labels) in LABELLED.items()
        if (data / edges).exists()
    }
    for ids, rows in SIZES:
        path = write_edges(folder / f"embed-{ids}.csv", ids, rows)
        cases[f"{ids:,} ids, {rows:,} rows"] = (path, None)
    ours, theirs = folder / "ours.npz", folder / "theirs.npz"
    table = []
    for form, peer in PEERS.items():
        method = form.removesuffix("-paper")
        ratios, started = [], []
        for name, (edges, labels) in cases.items():
            print(f"timing {method} on {name}", file=sys.stderr)
            rounds = [
                (
                    *our_seconds(command, method, edges, ours, threads),
                    peer_seconds(python, form, edges, theirs, threads),
                )
                for _ in range(ROUNDS)
            ]
            whole, job, their = (statistics.median(times) for times in zip(*rounds, strict=True))
            ratios.append(record(f"{method} beside {peer}", name, their / whole))
            started.append(their / job)
            scores = [
                f"{100 * micro_f1(command, output, labels):.1f}" if labels else ""
                for output in (ours, theirs)
            ]
            times = [f"{value:.3f}" for value in (whole, their)]
            gains = [f"{each[-1]:.1f}x" for each in (ratios, started)]
            table.append([f"{method}: {name}", peer, *times, *gains, *scores])
        means = [f"{statistics.geometric_mean(each):.1f}x" for each in (ratios, started)]
        table.append([f"{method}: geometric mean", peer, "", "", *means, "", ""])
    print_table(
        "From text to a synced .npz file, 128 wide, in seconds. Only ours includes starting up, "
        "which the second ratio leaves out.",
        [
            "Case",
            "Peer",
            "Ours",
            "Peer's",
            "Speed-up",
            "Once started",
            "Our micro-F1",
            "Peer's micro-F1",
        ],
        table,
    )


def measured(command: Path, *arguments: object) -> tuple[float, int, int]:
    """The seconds, the peak of resident bytes, and the width of the slices."""
    start = time.perf_counter()
    printed = subprocess.check_output(
        [sys.executable, "-S", "-c", MEASURE, command, "embed", *map(str, arguments), "--json"]
    )
    manifest, peak = printed.splitlines()
    return time.perf_counter() - start, int(peak), json.loads(manifest)["slice_columns"]


def run_scale(command: Path, folder: Path, threads: int) -> None:
    table = []
    for ids, rows, limit in SCALES:
        edges = write_edges(folder / "scale.csv", ids, rows)
        for method in ("prone", "fastrp"):
            print(f"timing {method} on {ids:,} ids", file=sys.stderr)
            free, held = folder / "free.npz", folder / "held.npz"
            job = (edges, "--method", method, "--threads", threads)
            free_seconds, free_peak, _ = measured(command, *job, "-o", free)
            seconds, peak, columns = measured(command, *job, "-o", held, "--memory-limit", limit)
            assert filecmp.cmp(free, held, shallow=False), "the limit changed the result"
            free.unlink()
            held.unlink()
            table.append(
                [
                    f"{method}: {ids:,} ids, {rows:,} rows",
                    *(f"{free_seconds:.1f}", f"{free_peak / 1e6:,.0f}"),
                    *(f"{limit / 1e6:,.0f}", f"{peak / 1e6:,.0f}", str(columns)),
                    *(f"{seconds:.1f}", f"{seconds / free_seconds:.1f}x"),
                ]
            )
        edges.unlink()
    print_table(
        "From text to .npz, 128 wide, without a memory limit and with one. The files are equal.",
        ["Case", "Seconds", "Peak, MB", "Limit, MB", "Peak, MB", "Slice", "Seconds", "Slowdown"],
        table,
    )
