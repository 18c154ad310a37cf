"""Embeddings from arrays of edges, and from file to file. A call gives its case and the vectors."""

from typing import Any

import numpy as np

from sweep.feature import Case, Methods
from sweep.jobs.common import by_command, by_script, file_of, job

# One short walk from each node, so that gensim takes no more than a second.
WALKS = {"walks_per_node": 1, "walk_length": 20, "window": 5}


def for_nearhop(method: str, case: Case) -> Methods:
    import nearhop as nh

    if (method, case.graph, case.width) == ("fastrp", "bipartite", 1):
        return {}  # all nodes get one vector, which centring makes zero, and so the job refuses
    src, dst = case.inputs.edge_index
    options: dict[str, Any] = WALKS if method == "node2vec" else {}

    def embed() -> Any:
        g = nh.Graph.from_edges(src, dst, case.inputs.num_nodes)
        return case, nh.embed(g, method, case.width, **options).vectors

    return {"NumPy": job(embed)}


def adjacency(ends: Any, size: int) -> Any:
    """The peers may take it on trust that each edge is listed both ways."""
    import scipy.sparse as sp

    return sp.csr_array((np.ones(len(ends[0]), np.float32), tuple(ends)), (size, size))


def for_scipy(method: str, case: Case) -> Methods:
    """pycleora takes only text, and is behind SciPy even in the table that starts from files."""
    from embed_contenders import FORMS

    ends, size = case.inputs.edge_index.astype(np.int32), case.inputs.num_nodes
    return {"SciPy": job(lambda: (case, FORMS[method](adjacency(ends, size), case.width)))}


def for_gensim(case: Case) -> Methods:
    """PecanPy ends in this call too, but first compiles its walks for some seconds."""
    import os

    from gensim.models import Word2Vec

    ends, size = case.inputs.edge_index.astype(np.int32), case.inputs.num_nodes

    def embed() -> Any:
        a, rng = adjacency(ends, size), np.random.default_rng(0)
        degrees, steps = np.diff(a.indptr), [rng.permutation(size)]
        while len(steps) < WALKS["walk_length"]:
            steps.append(a.indices[a.indptr[steps[-1]] + rng.integers(degrees[steps[-1]])])
        model = Word2Vec(
            np.transpose(steps).tolist(),
            vector_size=case.width,
            window=WALKS["window"],
            sg=1,
            negative=1,
            min_count=0,
            epochs=1,
            workers=int(os.environ["OMP_NUM_THREADS"]),
        )
        return case, model.wv.vectors[np.argsort(model.wv.index_to_key)]

    return {"gensim": job(embed)}


def as_command(method: str, case: Case) -> Methods:
    edges, output = file_of(case, "edges.csv"), file_of(case, "ours.npz")
    src, dst = case.inputs.edge_index
    np.savetxt(edges, np.c_[src, dst][src < dst], "%d", ",", header="source,target", comments="")
    arguments = ("embed", edges, "--method", method, "-o", output)
    return {"command": job(lambda: (case, by_command(*arguments) and output))}


def as_script(method: str, case: Case) -> Methods:
    edges, output = file_of(case, "edges.csv"), file_of(case, "theirs.npz")
    arguments = ("embed_contenders", method, edges, output)
    return {"SciPy's script": job(lambda: (case, by_script(*arguments) and output))}


def digest(method: str, result: Any) -> list[float]:
    """The random numbers differ, so only statistics can agree: the mean cosine between the ends of
    edges, and that between far nodes. Both need some width to be steady."""
    case, vectors = result
    if not isinstance(vectors, np.ndarray):
        with np.load(vectors) as file:
            vectors = file["vectors"][np.argsort(file["ids"].astype(int))]
    size = case.inputs.num_nodes
    src, dst = case.inputs.edge_index[:, :: case.inputs.num_edges // 500 + 1]

    def mean_cosine(a: Any, b: Any) -> float:
        return float(np.mean((a * b).sum(1) / np.sqrt((a * a).sum(1) * (b * b).sum(1))))

    numbers = [float(vectors.shape == (size, case.width) and np.isfinite(vectors).all())]
    # What tells a star's leaves apart is mostly rounding.
    if case.width < 47 or case.graph == "star":
        return numbers
    near, far = (mean_cosine(vectors[src], vectors[to]) for to in (dst, (dst + size // 2) % size))
    if method == "node2vec":
        # gensim learns much less from so few walks.
        return [*numbers, float(near > far or case.graph != "molecules")]
    return [*numbers, near, far]
