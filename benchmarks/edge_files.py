"""Writes large CSV files of edges with string ids: `python edge_files.py OUT IDS ROWS [long]`.

Degrees follow a power law, three quarters of the rows stay inside a community, and neither the ids
nor the order of the rows say anything about either.
"""

import math
import sys
from pathlib import Path
from typing import Any

import numpy as np

ROWS_AT_ONCE = 1 << 18
COMMUNITIES = 50
HOMOPHILY = 0.75


def id_table(count: int, long: bool, rng: np.random.Generator) -> Any:
    """A row of bytes for each id: "u" and eight digits, or a UUID."""
    if long:
        digits = np.frombuffer(b"0123456789abcdef", np.uint8)
        table = digits[rng.integers(0, 16, (count, 36), np.uint8)]
        table[:, [8, 13, 18, 23]] = ord("-")
        return table
    numbers = rng.permutation(count)
    table = np.full((count, 9), ord("u"), np.uint8)
    for place in range(8):
        table[:, 8 - place] = numbers // 10**place % 10 + ord("0")
    return table


def write_edges(path: Path, num_ids: int, num_rows: int, long: bool = False, seed: int = 0) -> Path:
    """Each id is named if there are as many rows. Some pairs repeat, as in real logs."""
    assert num_ids <= 10**8
    rng = np.random.default_rng(seed)
    table = id_table(num_ids, long, rng)
    width = table.shape[1]
    stride = next(s for s in range(int(0.618 * num_ids), 2 * num_ids) if math.gcd(s, num_ids) == 1)
    every = max(num_rows // num_ids, 1)

    def popular(count: int) -> Any:
        return (rng.random(count) ** 3 * num_ids).astype(np.int64)

    with path.open("wb") as file:
        file.write(b"source,target\n")
        for first in range(0, num_rows, ROWS_AT_ONCE):
            count = min(ROWS_AT_ONCE, num_rows - first)
            src, dst = popular(count), popular(count)
            turns = np.arange(-first % every, count, every)
            src[turns] = (first + turns) // every * stride % num_ids
            neighbor = dst - dst % COMMUNITIES + src % COMMUNITIES
            dst = np.where((rng.random(count) < HOMOPHILY) & (neighbor < num_ids), neighbor, dst)
            lines = np.empty((count, 2, width + 1), np.uint8)
            lines[:, :, :width] = table.take(np.stack([src, dst], axis=1), axis=0)
            lines[:, :, width] = [ord(","), ord("\n")]
            file.write(lines.data)
    return path


if __name__ == "__main__":
    write_edges(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4:] == ["long"])
