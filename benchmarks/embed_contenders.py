"""The peers of `nearhop embed`, from a file of edges to an .npz file of ids and vectors.

The SciPy forms have Polars' reader, float32, and a sparse product on all threads. "prone-paper"
takes the paper's steps. The others take ours, which for ProNE is a third of the work.
Run as `python embed_contenders.py FORM EDGES OUT`; it prints its seconds, imports left out.
"""

import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp
from scipy.special import iv

DIM = 128
THREADS = int(os.environ["OMP_NUM_THREADS"])
LEAST_WORK_FOR_THREADS = 8_000_000
FILTER = (-0.2024738, -0.4788751, -0.1596645, 0.1635893, 0.0463324)


def read_table(path: str, dtype: Any) -> Any:
    """A .txt file is tab-separated, with no header."""
    is_csv = ".csv" in path
    schema = dict.fromkeys(("source", "target"), dtype)
    return pl.read_csv(path, has_header=is_csv, separator="," if is_csv else "\t", schema=schema)


def read_matrix(path: str) -> tuple[Any, Any]:
    categories = pl.Categories.random()
    table = read_table(path, pl.Categorical(categories))
    src, dst = (column.to_physical().to_numpy().view(np.int32) for column in table)
    ids = categories.to_series().drop_nulls()
    ends = (np.concatenate([src, dst]), np.concatenate([dst, src]))
    a = sp.csr_array((np.ones(2 * len(src), bool), ends), (len(ids), len(ids)))
    return ids.to_numpy().astype(str), a.astype(np.float32)


def with_values(a: Any, values: Any) -> Any:
    return sp.csr_array((values.astype(np.float32, copy=False), a.indices, a.indptr), a.shape)


def per_edge(a: Any, by_row: Any) -> Any:
    return np.repeat(by_row.astype(np.float32), np.diff(a.indptr))


def transition(a: Any) -> Any:
    return with_values(a, a.data * per_edge(a, 1 / a.sum(1)))


def product_with(a: Any) -> Callable[[Any], Any]:
    """SciPy's product has one thread, but gives up the GIL."""

    @cache
    def blocks() -> list[tuple[slice, Any]]:
        bounds = a.indptr.searchsorted(np.linspace(0, a.nnz, 8 * THREADS + 1))
        bounds[-1] = a.shape[0]
        return [(slice(i, j), a[i:j]) for i, j in pairwise(bounds)]

    def product(x: Any) -> Any:
        if a.nnz * x.shape[1] < LEAST_WORK_FOR_THREADS:
            return a @ x
        y = np.empty_like(x)
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(lambda block: y.__setitem__(block[0], block[1] @ x), blocks()))
        return y

    return product


def unit_rows(x: Any) -> Any:
    x /= np.sqrt(np.maximum(np.einsum("ij,ij->i", x, x), 1e-36))[:, None]
    return x


def random_rows(count: int, width: int) -> Any:
    x = np.random.default_rng(0).random((count, width), np.float32)
    x -= 0.5
    return x


def singular(x: Any, power: float) -> Any:
    """U S^power, by the Gram matrix: much faster than a QR or an SVD of x."""
    squares, v = np.linalg.eigh((x.T @ x).astype(float))
    return x @ (v * np.maximum(squares, 1e-9 * squares[-1]) ** ((power - 1) / 2)).astype(np.float32)


def log_products(a: Any) -> tuple[Callable[[Any], Any], Callable[[Any], Any]]:
    """With ProNE's matrix, and with its transpose."""
    degree = np.diff(a.indptr)
    noise = (a @ (1 / degree).astype(np.float32)) ** 0.75
    of_row, of_column = -np.log(degree, dtype=np.float32), -np.log(noise / noise.sum())
    forward = product_with(with_values(a, per_edge(a, of_row) + of_column[a.indices]))
    backward = product_with(with_values(a, per_edge(a, of_column) + of_row[a.indices]))
    return forward, backward


def looped_transition(a: Any) -> Any:
    return transition(a + identity(a))


def identity(a: Any) -> Any:
    return sp.eye_array(a.shape[0], dtype=np.float32, format="csr")


def paper_prone(a: Any, dim: int) -> Any:
    """Ten spare columns, five power iterations and ten Chebyshev terms, as in its authors' code."""
    forward, backward = log_products(a)
    x = singular(backward(random_rows(a.shape[0], dim + 10)), 0)
    for _ in range(5):
        x = singular(backward(forward(x)), 0)
    x = unit_rows(singular(forward(x), 0.5)[:, -dim:].copy())
    looped = looped_transition(a)
    step, shifted = product_with(looped), product_with(0.8 * identity(a) - looped)
    before, term = x, shifted(shifted(x)) / 2 - x
    total = float(1 - iv(0, 0.5)) * x + float(2 * iv(1, 0.5)) * term
    for order in range(2, 10):
        following = shifted(shifted(term))
        following -= 2 * term
        following -= before
        before, term = term, following
        total -= float(2 * iv(order, -0.5)) * term
    y = step(total)
    y *= (np.diff(a.indptr) + 1).astype(np.float32)[:, None]
    return unit_rows(singular(y, 0.5))


def prone(a: Any, dim: int) -> Any:
    forward, backward = log_products(a)
    x = singular(backward(random_rows(a.shape[0], dim)), 0)
    for _ in range(2):
        x = singular(backward(forward(x)), 0)
    y = x = unit_rows(singular(forward(x), 0.5))
    step = product_with(looped_transition(a))
    for power in range(len(FILTER) - 1, 0, -1):
        y = step(y)
        y *= FILTER[power] / FILTER[power - 1]
        y += x
    return unit_rows(singular(step(y), 0.75))


def fastrp(a: Any, dim: int) -> Any:
    step = product_with(transition(a))
    x = random_rows(a.shape[0], dim)
    x *= (np.diff(a.indptr) ** -0.2).astype(np.float32)[:, None]
    third = step(step(step(x)))
    x = unit_rows(step(third))
    x *= 4
    x += unit_rows(third)
    x -= unit_rows(x).mean(0)
    return unit_rows(x)


def cleora(a: Any, dim: int) -> Any:
    step, x = product_with(looped_transition(a)), random_rows(a.shape[0], dim)
    for _ in range(4):
        x = unit_rows(step(x))
    return x


FORMS = {"prone-paper": paper_prone, "prone": prone, "fastrp": fastrp, "cleora": cleora}


def by_scipy(form: str, path: str) -> tuple[Any, Any]:
    ids, a = read_matrix(path)
    return ids, FORMS[form](a, DIM)


def by_pycleora(path: str) -> tuple[Any, Any]:
    """pycleora's fastest path: all in Rust, with four iterations and no whitening, as ours."""
    graph = pycleora.SparseMatrix.from_files(
        [path], "complex::reflexive::node", num_workers=THREADS
    )
    vectors = pycleora.embed(graph, DIM, 4, num_workers=THREADS, whiten=False)
    return np.array(graph.entity_ids), vectors


if __name__ == "__main__":
    method, edges, output = sys.argv[1:]
    if method == "cleora":
        import pycleora

        # It reads only its own format, and is given that for free.
        table, edges = read_table(edges, pl.String), output + ".txt"
        table.write_csv(edges, include_header=False, separator=" ")
    start = time.perf_counter()
    names, embedding = by_pycleora(edges) if method == "cleora" else by_scipy(method, edges)
    with open(output, "wb") as file:
        np.savez(file, ids=names, vectors=embedding)
        file.flush()
        os.fsync(file.fileno())
    print(time.perf_counter() - start)
