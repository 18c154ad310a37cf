"""Exports that could pass for another graph must be refused, or read with a note."""

import json

import pytest

NUMBERED = "".join(f"{i},{i + 1}\n" for i in range(300))


@pytest.fixture
def edges(tmp_path):
    return tmp_path / "edges.csv"


@pytest.mark.parametrize(
    ("text", "nodes", "note"),
    [
        ("0,1\nann,bob\n", 4, "if it is a header"),
        ("0,1\n1,2\n", 3, None),
        ("source,source_id,target_id\nweb,1,2\nweb,2,1\n", 2, '"source_id" to column "target_id"'),
        ("# source -> target\n1 2 50\n2 1 60\n", 2, "column 1 to column 2"),
        ("# source to target\n1 2 50\n2 1 60\n", 4, "comment above the rows"),
        ("source|target|tags\n1|2|x,y\n2|1|y,z\n", 2, 'not by ","'),
        ("1|2|x,y\n2|1|y,z\n", 4, 'not by "|"'),
        ("1 | 2\n2 | 1\n", 2, None),
        ('src\tdst\ttext\n1\t2\t"big\n3\t4\tok\n5\t6\t12"\n', 2, "line 2: "),
        ('src\tdst\ttext\n1\t2\t"two\nlines"\n', 2, None),
        ("user_id,item_id\n1,1\n", 1, "--bipartite"),
        ("src,dst\n1,2.0\n2,1.0\n", 4, "7.0 and 7"),
        pytest.param(NUMBERED + "7,NULL\n", 302, 'line 301: "7,NULL"', id="null"),
    ],
)
def test_a_doubtful_reading_is_told(cli, edges, text, nodes, note):
    edges.write_text(text)
    result = cli.run("convert", edges, "-o", edges.with_suffix(".nhg"), "--json")
    assert json.loads(result.stdout)["num_nodes"] == nodes
    assert note in result.stderr if note else "note:" not in result.stderr


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ('"from" "to"\n"1" "a" "b"\n"2" "b" "c"\n', "line 1: expected 3 fields"),
        ("ann,bob\nSource,Target\ntom,ann\n", "line 2: "),
        ("src,dst,weight,weight\n1,2,3,4\n", 'several columns are named "weight"'),
    ],
)
def test_a_misplaced_header_is_refused(cli, edges, text, error):
    edges.write_text(text)
    assert error in cli.error("convert", edges, "-o", edges.with_suffix(".nhg"))


def test_a_file_given_twice_is_told(cli, edges):
    edges.write_text("1,2\n")
    assert "given twice" in cli.run("convert", edges, edges, "-o", edges.with_suffix(".nhg")).stderr


def test_the_file_on_standard_input_is_not_overwritten(cli, edges):
    edges.write_text("1,2\n")
    with edges.open() as file:
        assert "would overwrite" in cli.error("convert", "-", "-o", edges, stdin=file)
    assert edges.read_text() == "1,2\n"


@pytest.mark.parametrize("rows", ["1;0,5\n2;1,5\n", "1;0.5\n2;1.5\n3;?\n", "1;0.5\n1;1.5\n2;2.5\n"])
def test_flawed_measurements_are_not_classes(cli, edges, rows):
    edges.write_text(NUMBERED)
    labels = edges.with_name("labels.csv")
    labels.write_text("id;label\n" + rows)
    assert "look like fractions" in cli.error("info", edges, "--labels", labels)


def test_a_feature_named_as_the_label_is_told(cli, edges):
    edges.write_text("1,2\n")
    features, labels = edges.with_name("features.csv"), edges.with_name("labels.csv")
    features.write_text("id,age,churn\n1,30,0\n2,40,1\n")
    labels.write_text("id,churn\n1,0\n2,1\n")
    flags = ["--features", features, "--labels", labels, "--label-column", "churn"]
    assert '"churn" was taken as a feature' in cli.run("info", edges, *flags).stderr


def test_a_borrowed_order_of_columns_is_told(cli, edges):
    edges.write_text("target,source\n1,2\n")
    more = edges.with_name("more.csv")
    more.write_text("3,4\n")
    result = cli.run("convert", edges, more, "-o", edges.with_suffix(".nhg"))
    assert "from column 2 to column 1" in result.stderr


def test_a_padded_row_of_many_quotes_takes_linear_time(cli, edges):
    edges.write_text("1,2\n" * 300 + " " * 400_000 + '"a",' * 150_000 + "\n")
    assert "line 301" in cli.error("convert", edges, "-o", edges.with_suffix(".nhg"), timeout=20)
