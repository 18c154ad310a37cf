"""The pages of --report: self-contained, small, and with users' text as text."""

from html.parser import HTMLParser

import numpy as np

HOSTILE = ["<script>x</script>", "\"'><img src=x>", "&amp;é" * 500]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.cells, self.dots = set(), [], [], []
        self.feed(path.read_text())
        assert path.stat().st_size < 500_000
        assert not self.tags & {"script", "img", "link", "iframe", "a", "object"}

    def handle_starttag(self, tag, attrs):
        values = dict(attrs)
        assert not values.keys() & {"src", "href"}
        assert not any("nan" in (value or "") for value in values.values())
        self.tags.add(tag)
        self.is_cell = "rgba" in values.get("style", "")
        if tag == "circle":
            self.dots.append((float(values["cx"]), float(values["cy"])))

    def handle_data(self, data):
        assert "url(" not in data
        self.texts.append(data)
        if self.tags and self.is_cell and data.strip():
            self.cells.append(int(data))
            self.is_cell = False


def quoted(text):
    return '"' + str(text).replace('"', '""') + '"'


def write_rows(path, rows):
    path.write_text("".join(",".join(map(quoted, row)) + "\n" for row in rows))
    return path


def test_the_embed_page_maps_a_sample_and_shows_the_drift(cli, tmp_path):
    rng = np.random.default_rng(0)
    src = rng.integers(3000, size=20_000)
    rows = [("src", "dst"), *zip(src, rng.integers(1000, size=20_000) * 3 + src % 3, strict=True)]
    rows += [(hub, 3 * leaf) for hub in HOSTILE for leaf in range(50)]
    edges, path = write_rows(tmp_path / "edges.csv", rows), tmp_path / "page.html"
    flags = ["-o", tmp_path / "v.npz", "--dim", 8, "--method", "fastrp"]
    cli.json("embed", edges, *flags)
    cli.json("embed", edges, *flags, "--seed", 1, "--align-to", flags[1], "--report", path)
    page = Page(path)
    assert {"Map", "Degrees", "Drift", *HOSTILE[:2]} <= set(page.texts)
    assert 2000 <= len(page.dots) <= 2010

    ids = [text.split(": ", 1)[1] for text in page.texts if text.startswith("degree ")]
    groups = np.array([int(node) % 3 if node.isdigit() else 0 for node in ids])
    places = np.array(page.dots)
    distances = np.linalg.norm(places[:200, None] - places[200:], axis=2)
    assert np.mean(groups[200 + distances.argmin(axis=1)] == groups[:200]) > 0.8

    for taken in (edges, flags[1]):
        cli.error("embed", edges, *flags, "--report", taken)
    one_node = write_rows(edges, [("src", "dst"), (1, 1)])
    cli.json("embed", one_node, *flags[:-1], "cleora", "--report", path)
    assert len(Page(path).dots) == 1


def test_the_train_page_has_the_curves_and_counts_each_test_node_once(cli, tmp_path):
    names = [*HOSTILE, *(f"class {i}" for i in range(27))]
    classes = [i % 30 if i % 2 else i % 3 for i in range(600)]
    edges = write_rows(
        tmp_path / "e.csv", [("src", "dst"), *((i, (i + 30) % 600) for i in range(600))]
    )
    labels = [("id", "label"), *((i, names[label]) for i, label in enumerate(classes))]
    labels += [(600 + i, name) for i, name in enumerate(names)]
    features = [("id", "a", "b"), *((i, i % 30, i % 3) for i in range(630))]
    path = tmp_path / "page.html"
    flags = ["--labels", write_rows(tmp_path / "y.csv", labels), "--hidden", 4, "--report", path]
    flags += ["--features", write_rows(tmp_path / "x.csv", features)]
    result = cli.run("train", edges, *flags, "--epochs", 500, "--patience", 0)
    assert result.returncode == 0, result.stderr
    page = Page(path)
    assert {"Loss", "Validation accuracy", "10 others", *HOSTILE[:2]} <= set(page.texts)
    assert "polyline" in page.tags
    assert f"/ {sum(page.cells)}\n" in result.stderr

    cli.json("train", edges, "--task", "links", "--epochs", 1, "--report", path)
    assert "Confusion matrix" not in Page(path).texts
    cli.error("train", edges, *flags[:-4], "--report", edges)
