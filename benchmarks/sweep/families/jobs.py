"""Whole jobs: embed, evaluate, train and predict, from arrays and as commands.

A command stands beside a peer's script in a process of its own. That takes up to seconds to import
its libraries, so those cases are few.
"""

from functools import partial

from sweep.feature import Case, Cost, Feature
from sweep.jobs import embed, evaluate, train

LIBRARIES = ("nearhop", "embed", "pecanpy", "torch", "dgl")
# Of the embedding methods: their passes over the edges, and their dense products.
STEPS = {"prone": (11, 7), "fastrp": (4, 0), "cleora": (4, 0)}
HIDDEN = 64
COSINE_TOLERANCE = 0.15


def embedding_cost(method: str, case: Case) -> Cost:
    nodes, edges, width = case.inputs.num_nodes, case.inputs.num_edges, case.width
    passes, products = STEPS[method]
    dense = products * 2 * nodes * width * min(width, nodes)
    return Cost(
        16 * edges + passes * (8 * nodes * width + 8 * edges), passes * 2 * edges * width + dense
    )


def node2vec_cost(case: Case) -> Cost:
    pairs = 2 * embed.WALKS["window"] * embed.WALKS["walk_length"] * case.inputs.num_nodes
    return Cost(16 * case.inputs.num_edges, 6 * pairs * case.width)


def reading_cost(case: Case, reads_edges: bool = True) -> Cost:
    return Cost(4 * case.inputs.num_nodes * case.width + 16 * case.inputs.num_edges * reads_edges)


def gcn_cost(passes: int, case: Case) -> Cost:
    nodes, edges = case.inputs.num_nodes, case.inputs.num_edges
    moved = 4 * nodes * (case.width + HIDDEN) + 16 * edges
    return Cost(passes * moved, passes * 2 * nodes * case.width * HIDDEN)


job = partial(Feature, has_gradient=False, prepares=False)
command = partial(job, widths=(128,), graphs=("molecules",))
training_cost, predicting_cost = partial(gcn_cost, 3 * train.EPOCHS), partial(gcn_cost, 1)

FEATURES = [
    *(
        job(
            f"embed {method}",
            {
                "nearhop": partial(embed.for_nearhop, method),
                "embed": partial(embed.for_scipy, method),
            },
            partial(embedding_cost, method),
            partial(embed.digest, method),
            tolerance=COSINE_TOLERANCE,
            # Cleora's steps are FastRP's again, and ProNE's peer takes a quarter of a minute.
            large_widths=(47,) if method == "fastrp" else (),
        )
        for method in STEPS
    ),
    job(
        "embed node2vec",
        {"nearhop": partial(embed.for_nearhop, "node2vec"), "pecanpy": embed.for_gensim},
        node2vec_cost,
        partial(embed.digest, "node2vec"),
        large_widths=(),
    ),
    job(
        "evaluate labels",
        {"nearhop": evaluate.labels_for_nearhop, "embed": evaluate.labels_for_sklearn},
        partial(reading_cost, reads_edges=False),
        evaluate.labels_digest,
        # It reads no edges, so these stand for their sizes.
        graphs=("tiny", "molecules", "bipartite", "large"),
    ),
    job(
        "evaluate links",
        {"nearhop": evaluate.links_for_nearhop, "embed": evaluate.links_for_sklearn},
        reading_cost,
        list,
        # The pairs that are not links differ.
        tolerance=0.015,
    ),
    *(
        job(
            task,
            {
                "nearhop": ours,
                **{name: partial(train.for_peer, name, task) for name in ("torch", "dgl")},
            },
            cost,
        )
        for task, ours, cost in (
            ("train", train.training_for_nearhop, training_cost),
            ("predict", train.predicting_for_nearhop, predicting_cost),
        )
    ),
    *(
        command(
            f"embed {method} as a command",
            {
                "nearhop": partial(embed.as_command, method),
                "embed": partial(embed.as_script, method),
            },
            partial(embedding_cost, method),
            partial(embed.digest, method),
            tolerance=COSINE_TOLERANCE,
            graphs=("tiny", "molecules", "bipartite"),
        )
        for method in ("prone", "fastrp")
    ),
    command(
        "evaluate as a command",
        {"nearhop": evaluate.labels_as_command, "embed": evaluate.labels_as_script},
        partial(reading_cost, reads_edges=False),
        evaluate.labels_digest,
    ),
    command(
        "train as a command",
        {"nearhop": train.training_as_command, "torch": train.training_as_script},
        training_cost,
    ),
    command(
        "predict as a command",
        {"nearhop": train.predicting_as_command, "torch": train.predicting_as_script},
        predicting_cost,
        train.written_probabilities,
    ),
]
