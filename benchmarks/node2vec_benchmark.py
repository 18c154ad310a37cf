"""node2vec from an edge file to a file of vectors, beside PecanPy's command.

Both take 10 walks of 80 from each node, a window of 10 and 128 dimensions, with p = q = 1, for
which PecanPy has its fastest mode. It runs for a minute or so, and is therefore timed once.
"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import nearhop
from embedding_quality import LABELLED, micro_f1
from ledger import record
from processes import WARM_ALLOCATOR
from suite import Suite
from tables import print_table


def seconds_of(*command: object) -> float:
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    start = time.perf_counter()
    subprocess.run(
        list(map(str, command)),
        check=True,
        capture_output=True,
        env=environment | {"GLIBC_TUNABLES": WARM_ALLOCATOR},
    )
    return time.perf_counter() - start


def as_plain_text(source: Path, path: Path) -> None:
    """What PecanPy can read: tabs, and no header, comments or compression."""
    g = nearhop.read_graph(source)
    np.savetxt(path, g.ids[np.transpose(g.edges())], fmt="%s", delimiter="\t")


def contest(suite: Suite, pecanpy: str, source: Path, labels: Path, threads: int) -> list[str]:
    edges, ours, theirs = (suite.cache / name for name in ("edges.tsv", "ours.npz", "theirs.npz"))
    as_plain_text(source, edges)
    embed = ["embed", edges, "-o", ours, "--method=node2vec", "--no-header", "--threads", threads]
    our_times = [seconds_of(suite.command, *embed)]
    their_time = seconds_of(
        pecanpy,
        *("-m", "pecanpy.cli", "--input", edges, "--output", theirs),
        *("--mode", "FirstOrderUnweighted", "--workers", threads),
    )
    our_time = statistics.median(our_times + [seconds_of(suite.command, *embed) for _ in range(2)])
    written = dict(np.load(theirs))
    np.savez(theirs, ids=written["IDs"], vectors=written["data"])
    scores = [f"{100 * micro_f1(suite.command, path, labels):.1f}" for path in (ours, theirs)]
    ratio = record("node2vec, file to file", source.name, their_time / our_time)
    return [f"{ratio:.1f}x", f"{our_time:.2f}", f"{their_time:.1f}", *scores]


def run(suite: Suite, pecanpy: str, threads: int) -> None:
    rows = []
    for name, (edges, labels) in LABELLED.items():
        if (suite.data / edges).exists():
            print(f"timing node2vec on {name}", file=sys.stderr)
            row = contest(suite, pecanpy, suite.data / edges, suite.data / labels, threads)
            rows.append([name, *row])
    print_table(
        "node2vec, file to file, beside PecanPy.",
        ["Graph", "Ratio", "Ours, s", "PecanPy, s", "Our micro-F1", "PecanPy's"],
        rows,
    )
