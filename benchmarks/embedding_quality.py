"""The labelled graphs that embeddings are judged on, and the one way in which all are scored."""

import json
import subprocess
from pathlib import Path

# The edges and the labels, under the data folder.
LABELLED = {
    "BlogCatalog": ("embedding/blogcatalog_edges.csv.gz", "embedding/blogcatalog_labels.csv"),
    "PPI": ("embedding/ppi_edges.txt", "embedding/ppi_labels.csv"),
}
# With five, the choice of splits alone moves PPI's score by a point.
SPLITS = 20


def micro_f1(command: Path, embedding: Path, labels: Path) -> float:
    """From 0 to 1, by `nearhop evaluate`. Every embedding gets the same splits."""
    arguments = ["evaluate", embedding, "--labels", labels, "--splits", SPLITS, "--json"]
    done = subprocess.run([command, *map(str, arguments)], check=True, stdout=subprocess.PIPE)
    return float(json.loads(done.stdout)["micro_f1"])
