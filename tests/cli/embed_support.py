"""Small graphs for the tests of `nearhop embed`, and its output as arrays."""

import numpy as np

# Runs a command, and prints its peak. A child's starts at its parent's size, so this is small.
MEASURE = (
    "import os, resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    # One write, since the lines of several ranks would otherwise run together.
    "os.write(1, b'%d\\n' % (resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10))"
)


def random_pairs(nodes, rows, seed=0):
    """Four communities, some hubs, and every node in some row."""
    rng = np.random.default_rng(seed)
    src = np.concatenate([np.arange(nodes), rng.integers(0, nodes, rows - nodes)])
    dst = (rng.random(rows) ** 2 * nodes).astype(int)
    inside = np.minimum(dst - dst % 4 + src % 4, nodes - 1)
    return np.stack([src, np.where(rng.random(rows) < 0.9, inside, dst)], axis=1)


def write_edges(path, pairs, weights=None):
    rows = [f"n{a},n{b}" for a, b in np.asarray(pairs).tolist()]
    if weights is not None:
        rows = [f"{row},{weight}" for row, weight in zip(rows, weights, strict=True)]
    header = "source,target" if weights is None else "source,target,weight"
    path.write_text("\n".join([header, *rows, ""]))
    return path


def embedded(cli, edges, output, *flags):
    """The ids, the vectors and the manifest."""
    paths = edges if isinstance(edges, list) else [edges]
    manifest = cli.json("embed", *paths, "-o", output, *flags)
    with np.load(output) as file:
        return file["ids"].tolist(), file["vectors"], manifest
