"""read_graph() on text with string ids, beside pipelines of pyarrow and of Polars."""

import sys
from pathlib import Path

from edge_files import write_edges
from processes import started_workers
from race import Result, print_results, race

# The numbers of ids and of rows.
SIZES = ((20_000, 1_000_000), (1_000_000, 1_000_000), (400_000, 4_000_000))


def run(folder: Path, python: str, threads: int) -> None:
    results: dict[str, dict[str, Result]] = {}
    with started_workers({"nearhop": sys.executable, "pyarrow": python}, threads) as workers:
        for num_ids, num_rows in SIZES:
            for long in (False, True):
                name = f"{num_ids:,} ids of {36 if long else 9} bytes, {num_rows:,} rows"
                print(f"timing ingest of {name}", file=sys.stderr)
                path = write_edges(folder / "ingest.csv", num_ids, num_rows, long)
                results[name] = {
                    column: race(
                        workers,
                        "set_case",
                        "ingest_contenders",
                        {"path": str(path), "undirected": column == "Undirected"},
                    )
                    for column in ("As given", "Undirected")
                }
    print_results("From CSV to sorted ids and CSR", results)
