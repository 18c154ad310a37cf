"""random_walks() beside DGL's."""

import sys
from collections.abc import Sequence

from processes import started_workers
from race import Result, print_results, race
from suite import Suite
from walks_contenders import STEPS

# DGL's weighted step takes time in proportion to the degree, so it gets fewer walks.
CASES: dict[str, dict[str, object]] = {
    "50,000 uniform": {"count": 50_000, "weighted": False, "p": 1, "q": 1},
    "2,000 weighted": {"count": 2_000, "weighted": True, "p": 1, "q": 1},
    "20,000 at p = 2, q = 0.5": {"count": 20_000, "weighted": False, "p": 2, "q": 0.5},
}
# One of each kind of degree.
GRAPHS = ("products", "arxiv_ai", "cnr-2000", "road_florida")


def run(suite: Suite, dgl: str, graphs: Sequence[str], threads: int) -> None:
    results: dict[str, dict[str, Result]] = {}
    with started_workers({"nearhop": sys.executable, "dgl": dgl}, threads) as workers:
        for graph in (name for name in GRAPHS if name in graphs):
            print(f"timing walks on {graph}", file=sys.stderr)
            path = {"path": str(suite.csr(graph))}
            results[graph] = {
                name: race(workers, "set_case", "walks_contenders", {**path, **case})
                for name, case in CASES.items()
            }
    if results:
        print_results(f"Random walks of {STEPS} steps", results)
