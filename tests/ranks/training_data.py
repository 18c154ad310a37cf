"""Small data of each kind, for training and prediction on ranks."""

import numpy as np
import scipy.sparse
from ranks_support import write_partition

NODES = 150
HUB = 7


def node_arrays():
    """A directed multigraph with loops, a node without edges, and a hub joined to all others."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=NODES)
    others = np.arange(NODES - 1)
    src, dst = rng.integers(NODES - 1, size=(2, 700))
    src = np.concatenate([src, src[:20], others, np.full_like(others, HUB)])
    dst = np.concatenate([dst, dst[:20], np.full_like(others, HUB), others])
    x = rng.normal(size=(NODES, 6)) + y[:, None] * np.arange(6) / 4
    x[:, 0] = 0.1  # a constant column must become zeros
    x[:, 1] += 1000
    which = np.arange(NODES) % 4
    return {
        "edge_index": np.stack([src, dst]),
        "x": x.astype(np.float32),
        "y": y,
        "train_mask": which < 2,
        "val_mask": which == 2,
        "test_mask": which == 3,
    }


def with_gaps(values, rng):
    """Unknown targets, mostly at the first nodes, so that parts count very different numbers."""
    share = np.linspace(0.9, 0, len(values))[:, None]
    values = np.where(rng.random(values.shape) < share, np.nan, values)
    values[:, 0] = np.nan_to_num(values[:, 0])
    return values.astype(np.float32)


def write_node_files(folder):
    rng = np.random.default_rng(1)
    arrays = node_arrays()
    edges, y = arrays["edge_index"].shape[1], arrays["y"]
    words = rng.poisson(0.03 * (1 + (np.arange(120) % 3 == y[:, None]))).astype(np.float32)
    few = scipy.sparse.csr_array(words[:, :50] * rng.normal(size=(NODES, 50)).astype(np.float32))
    csr = {"data": few.data, "indices": few.indices, "indptr": few.indptr, "shape": few.shape}
    variants = {
        "dense": {},
        "words": {"x": words},
        "csr": {f"attr_{name}": values for name, values in csr.items()},
        "fortran": {"x": np.asfortranarray(arrays["x"]), "y": y % 2},
        "edges": {
            "edge_attr": rng.normal(size=(edges, 2)).astype(np.float32),
            "edge_type": rng.integers(3, size=edges),
        },
        "weighted": {"edge_weight": rng.random(edges).astype(np.float32) / 8},
        "values": {"y": with_gaps(100.5 + 10 * y[:, None] + rng.random((NODES, 2)), rng)},
        "labels": {"y": with_gaps(y[:, None] > np.array([0, 1, 0]), rng)},
    }
    for name, changes in variants.items():
        np.savez(folder / f"{name}.npz", **arrays | changes)
    # Of four ranks the first has nothing, and the last no node to train on.
    nodes = np.arange(NODES)
    write_partition(folder / "uneven.txt", np.where(nodes % 4 > 1, 3, 1 + (nodes > 20)))

    order = rng.permutation(NODES)
    pairs = arrays["edge_index"].T
    (folder / "links.csv").write_text("".join(f"n{a},n{b}\n" for a, b in pairs if a != b))
    rows = (f"n{i}," + ",".join(map(str, arrays["x"][i])) + "\n" for i in order)
    (folder / "all_features.csv").write_text("id,a,b,c,d,e,f\n" + "".join(rows))
    lines = (folder / "all_features.csv").read_text().splitlines(keepends=True)
    linked = (line for line in lines if not line.startswith(f"n{NODES - 1},"))
    (folder / "features.csv").write_text("".join(linked))
    names = ("ham", "spam", "eggs")
    (folder / "labels.csv").write_text(
        "id,label\n" + "".join(f"n{i},{names[y[i]]}\n" for i in order)
    )


def write_graphs(path):
    """Paths and rings. 17 train, so batches of 8 leave one graph for the last."""
    rng = np.random.default_rng(2)
    sizes = rng.integers(8, 20, size=27)
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    y = np.arange(27) % 2
    pairs = [
        (first + i, first + (i + 1) % size)
        for first, size, is_ring in zip(offsets, sizes, y, strict=False)
        for i in range(size - 1 + is_ring)
    ]
    which = np.searchsorted([17, 24], np.arange(27), side="right")
    np.savez(
        path,
        edge_index=np.array(pairs + [(b, a) for a, b in pairs]).T,
        x=rng.normal(size=(offsets[-1], 3)).astype(np.float32),
        y=y,
        graph_offsets=offsets,
        **{f"{name}_mask": which == i for i, name in enumerate(("train", "val", "test"))},
    )


def write_triples(folder):
    folder.mkdir()
    facts = [f"e{a}\tr{(a + b) % 2}\te{b}\n" for a in range(12) for b in range(a % 3, 12, 3)]
    parts = {"valid": facts[3::10], "test": facts[7::10]}
    parts["train"] = [fact for fact in facts if fact not in parts["valid"] + parts["test"]]
    for name, lines in parts.items():
        (folder / f"{name}.txt").write_text("".join(lines))


def write_interactions(folder):
    chosen = np.arange(20)[:, None] % 5 == np.arange(60) % 5
    held_out = chosen & (np.random.default_rng(3).random(chosen.shape) < 0.2)
    known = scipy.sparse.csr_array((chosen & ~held_out).astype(np.float32))
    matrix = scipy.sparse.bmat([[None, known], [known.T, None]], format="csr")
    scipy.sparse.save_npz(folder / "shop_train.npz", matrix)
    lines = (" ".join(map(str, [user, *row.nonzero()[0]])) for user, row in enumerate(held_out))
    (folder / "shop_test.txt").write_text("\n".join(lines))


def write_all(folder, cli):
    write_node_files(folder)
    write_graphs(folder / "graphs.npz")
    write_triples(folder / "triples")
    write_interactions(folder)
    cli.json("convert", folder / "links.csv", "-o", folder / "links.nhg", "--undirected")
    return folder
