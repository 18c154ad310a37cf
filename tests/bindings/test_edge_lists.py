"""Edge lists as people save them."""

import csv
import gzip
import pickle
import warnings

import numpy as np
import pytest

import nearhop as nh


def read(path, **options):
    """The rows that a graph holds, and what was assumed."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        g = nh.read_graph(path, **options)
    columns = [g.ids[ends].tolist() for ends in g.edges()]
    if g.weight() is not None:
        columns.append(g.weight().tolist())
    return list(zip(*columns, strict=True)), "\n".join(str(w.message) for w in caught)


@pytest.fixture
def save(tmp_path):
    def write(content, name="edges.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


ROWS = [("ann", "bob", 0.5), ("bob", "Zoë", 2.0), ("ann", "Zoë", 10.0)]
CLEAN = "source,target,weight\nann,bob,0.5\nbob,Zoë,2\nann,Zoë,10\n"
BODY = CLEAN.partition("\n")[2]


def by_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": by_line(lambda line: "  " + line.replace(",", " \t  ") + " "),
    "padded": CLEAN.replace(",", " , "),
    "quoted": by_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("0.5", '"0,5"'),
    "excel": "\ufeffsep=;\r\n" + CLEAN.replace(",", ";").replace("\n", "\r\n") + ";;\r\n",
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16, big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "old mac": CLEAN.replace("\n", "\r"),
    "everything": "\ufeff# it's \"ours\r\n% too\r\n\r\n" + CLEAN.replace("\n", "\r\n\r\n").rstrip(),
    "trailing delimiters": by_line(lambda line: line + ","),
    "trailing in rows alone": "source,target,weight\n" + BODY.replace("\n", ",\n"),
    "header in a comment": "# Nodes: 3\n# FromNodeId\tToNodeId\tWeight\n" + BODY.replace(",", "\t"),
    "reversed": by_line(lambda line: ",".join(reversed(line.split(",")))),
    "capitals": "Source_ID,Target_ID,WEIGHT\n" + BODY,
    "index": ",source,target,weight\n0,ann,bob,0.5\n1,bob,Zoë,2\n2,ann,Zoë,10\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip members": gzip.compress(CLEAN[:25].encode()) + gzip.compress(CLEAN[25:].encode()),
}


@pytest.mark.parametrize("form", SAME)
def test_the_form_makes_no_difference(save, form):
    rows, assumed = read(save(SAME[form]))
    assert rows == ROWS
    assert "header" not in assumed


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("Our friends\n" + CLEAN, "taken as its title"),
        ("Friends 2024,final,sorted\n" + CLEAN, "taken as its title"),
        ("Friends,,\n,,\n" + CLEAN, "taken as its title"),
        ("By,Ann,Sales\nOn,Monday,early\n\n" + CLEAN, "2 lines above the table"),
        (",a,b,weight\n0,ann,bob,0.5\n1,bob,Zoë,2\n2,ann,Zoë,10\n", ""),
        (CLEAN.replace("2\n", "2\n\ufeffsource,target,weight\n"), "line 4: it repeats the header"),
    ],
)
def test_what_is_passed_over_is_told(save, text, note):
    rows, assumed = read(save(text))
    assert rows == ROWS
    assert note in assumed


@pytest.mark.parametrize(
    ("text", "expected", "note"),
    [
        ("007 7\n1e5 100000\nnan NA\n", [("007", "7"), ("1e5", "100000"), ("nan", "NA")], ""),
        ("NA null\n1 2\n", [("NA", "null"), ("1", "2")], "give --header"),
        ("1 " + "9" * 23, [("1", "9" * 23)], ""),
        ("New York,Los Angeles\n1,2\n2,New York\n", 3, "give --header"),
        ('src,dst\n"a,b"," c "\n"x""y","1\n2"\n', [("a,b", " c "), ('x"y', "1\n2")], ""),
        ("src,dst\n5\" disk,it's\n", [('5" disk', "it's")], ""),
        ('src\tdst\n"Weird Al" Y\tb\n', [('"Weird Al" Y', "b")], ""),
        ("src,dst\n#ai,#ml\nbob,%20\n", [("#ai", "#ml"), ("bob", "%20")], "give --comments"),
        ("1 2\n#2 3\n3 4\n", [("1", "2"), ("3", "4")], "line 2: it was taken as a comment"),
        ("customer,product\nc1,p1\nc2,p1\n", [("c1", "p1"), ("c2", "p1")], "give --no-header"),
        ("from,to\nhere,there\n", [("here", "there")], "give --no-header"),
        ("ann,bob\ncy,di\n", [("ann", "bob"), ("cy", "di")], "give --header"),
        ("1 2 0,5\n2 3 1,5\n", [("1", "2"), ("2", "3")], "--delimiter"),
        ("# friends\nsrc dst\na b\n", [("a", "b")], ""),
        ("1\t2\n2 3\n", [("1", "2"), ("2", "3")], ""),
        ("1 2 {}\n2 3 {'a': 1, 'b': 2}\n", [("1", "2"), ("2", "3")], "without weights"),
        ("1,2,9\n2,3,9\n", [("1", "2"), ("2", "3")], "without weights"),
        ("origin,count\nABE,8\n", [("ABE", "8")], 'to column "count"'),
        ("My first graph\n1 2\n2 3\n", [("1", "2"), ("2", "3")], "taken as its title"),
    ],
)
def test_ids_come_back_as_given_and_guesses_are_told(save, text, expected, note):
    rows, assumed = read(save(text))
    assert (len(rows) if isinstance(expected, int) else rows) == expected
    assert note in assumed if note else not assumed


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("a,b\nc,d\n", {"header": True}, [("c", "d")]),
        ("source,target\nc,d\n", {"header": False}, [("source", "target"), ("c", "d")]),
        ("1 2 3\n", {"source": 2, "target": 1, "weight": 3}, [("2", "1", 3.0)]),
        ("n,x,y\n4,a,b\n", {"source": "y", "target": "X", "weight": "n"}, [("b", "a", 4.0)]),
        ("src,dst,weight\na,b,x\n", {"weight": "none"}, [("a", "b")]),
        ("1:2 3\n", {"delimiter": ":"}, [("1", "2 3")]),
        ("src,dst\na,b\n#c,d\n", {"comments": True}, [("a", "b")]),
        ("src,dst\na,b\n#c,d\n", {"comments": False}, [("a", "b"), ("#c", "d")]),
    ],
)
def test_options_leave_nothing_to_guess(save, text, options, expected):
    assert read(save(text), **options) == (expected, "")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "ann\n", "line 5: expected 3 fields, found 1"),
        (CLEAN + "Doe, J,bob,1\n", "line 5: expected 3 fields, found 4"),
        ("ann\nbob,cy\ncy,di\n", "line 1: expected 2 fields"),
        ("1\t2\t1\n1\t\t5\n", "line 2: the target is missing"),
        (CLEAN + "Total,,12.5\n", "line 5: the target is missing"),
        (CLEAN + '"ann,bob,1\ncy,di,1\n', "line 5: a quote does not close"),
        (CLEAN + "a,b,nan\n", 'line 5: expected a finite weight in column "weight", found "nan"'),
        (CLEAN + "a,b,1e39\n", "line 5: expected a finite weight"),
        (CLEAN + 'a,b,"1,234"\n', "may be a fraction or thousands"),
        ("src;dst;weight\na;b;0,5\na;c;1.234\n", "line 3: .* may be a fraction or thousands"),
        ("src;dst;weight\na;b;853\na;c;1.425\n", "line 3: .* may be a fraction or thousands"),
        (CLEAN + "#ai,bob,1\n", "line 5: .* give --comments or --no-comments"),
        (CLEAN + "target,source,weight\n", "line 5: it is the header again"),
        (CLEAN.encode("latin-1"), "line 3: the target .* is not UTF-8"),
        (CLEAN + "a\0,b,1\n", "line 5: the source .* holds a NUL"),
        (CLEAN.encode("utf-16-le"), "UTF-16 without its byte-order mark"),
        (CLEAN + "x" * 4097 + ",b,1\n", "line 5: the source has 4097 bytes, and the limit is 4096"),
        (CLEAN + "x" * (3 << 20), "line 5: it is longer than 1048576 bytes"),
        ("x" * (3 << 20), "line 1: no row ends within the first 1048576 bytes"),
        (gzip.compress(CLEAN.encode() * 99)[:60], "it is truncated"),
        (gzip.compress(CLEAN.encode()) + b"more", "gzip data is damaged"),
        (b"\x28\xb5\x2f\xfd....", "found zstd data"),
        ("", "there are no rows of data"),
        ("source,target\n", "there are no rows of data"),
        ("ann\nbob\n", "line 1: expected at least two fields"),
        ("source,weight\nann,1\n", "no column for the target"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_malformed_input_is_refused_with_its_file_and_cause(save, text, message):
    with pytest.raises(OSError, match=f"edges.csv: .*{message}"):
        read(save(text))


def test_a_missing_column_is_refused_with_those_that_there_are(save):
    with pytest.raises(OSError, match=r'no column "who" .* are "source", "target", "weight"'):
        read(save(CLEAN), source="who")


def test_bad_rows_go_to_the_rejects_file(save, tmp_path):
    path = save(CLEAN + '=cmd()\n"open,b,1\nx,y,4\nx,y,z\n')
    rejects = tmp_path / "rejects.csv"
    with pytest.raises(OSError, match=r"line 5: .*the first of more than 2 bad rows"):
        read(path, max_bad_rows=2, rejects=rejects)
    assert not rejects.exists()
    rows, assumed = read(path, max_bad_rows=3, rejects=rejects)
    assert rows == [*ROWS, ("x", "y", 4.0)]
    assert "3 bad rows left out" in assumed
    listed = [(row["line"], row["text"]) for row in csv.DictReader(rejects.open())]
    assert listed == [("5", "'=cmd()"), ("6", '"open,b,1'), ("8", "x,y,z")]
    with pytest.raises(OSError, match="would overwrite"):
        read(path, rejects=path)


def test_a_folder_from_spark(save, tmp_path):
    save("", "out/_SUCCESS")
    save(b"crc\0\0", "out/.part-0.csv.crc")
    save("junk", "out/_temporary/part-9.csv")
    save("", "out/day=1/part-0.csv")
    save("who,whom,weight\n", "out/day=1/part-1.csv")
    save(gzip.compress(b"who,whom,weight\na,b,1\n"), "out/day=1/part-2.csv.gz")
    save("weight;whom;who\n2;d;c\n", "out/day=2/part-0.csv")
    save("e,f,3\n", "out/day=2/part-1.csv")
    rows, assumed = read(tmp_path / "out")
    assert rows == [("a", "b", 1.0), ("c", "d", 2.0), ("e", "f", 3.0)]
    assert "_temporary: it was not read" in assumed


def test_files_that_disagree_are_refused(save):
    plain, weighted = save("src,dst\na,b\n", "a.csv"), save(CLEAN, "b.csv")
    with pytest.raises(OSError, match=r"b\.csv: it has a column of weights, unlike .*a\.csv"):
        read([plain, weighted])
    parts = [save("who,whom\n", "0.csv"), save("who,whom\n1,2\n", "1.csv")]
    with pytest.raises(OSError, match=r"1\.csv: it begins with .* give --header"):
        read(parts)
    assert read(parts, header=True) == ([("1", "2")], "")


def test_both_directions_are_as_one(save):
    both, _ = read(save("0 0\n0 1\n1 0\n"), directed=False)
    assert both == read(save("0 0\n0 1\n"), directed=False)[0]
    assert sorted(both) == [("0", "0"), ("0", "1"), ("1", "0")]


def test_bipartite_ids_stay_apart_and_survive_pickle(save):
    g = pickle.loads(pickle.dumps(nh.read_graph(save("7 7\n7 10\n7 8\n"), bipartite=True)))
    assert (g.ids.tolist(), g.num_sources) == (["7", "7", "8", "10"], 1)
    assert np.array_equal(g.edges(), [[0, 0, 0], [1, 3, 2]])
    assert g.sorted().ids is g.ids


def test_a_dataset_from_tables_keeps_their_names(save):
    nodes = save("id,age,pet\nbob,2,dog\nann,1,cat\nZoë,3,cat\ncy,4,dog\n", "nodes.csv")
    with pytest.warns(UserWarning, match='such as "cy", have no edge'):
        data = nh.read_dataset(
            save(CLEAN), features=nodes, labels=nodes, label_column="pet", edges={"directed": True}
        )
    data = pickle.loads(pickle.dumps(data))
    assert (data.ids.tolist(), data.classes) == (["cy", "ann", "bob", "Zoë"], ["cat", "dog"])
    assert (np.ravel(data.x).tolist(), np.ravel(data.y).tolist()) == ([4, 1, 2, 3], [1, 0, 1, 0])
    assert np.array_equal(data.graph.edges(), [[1, 1, 2], [2, 3, 3]])


@pytest.mark.parametrize("options", [{"header": 0}, {"weight": True}])
def test_arguments_that_mean_otherwise_in_pandas_are_refused(save, options):
    with pytest.raises(TypeError):
        nh.read_graph(save(CLEAN), **options)


@pytest.mark.parametrize(
    ("name", "skipped", "separator"),
    [
        ("edgelists/cora.cites", 0, None),
        ("edgelists/email-Enron.txt.gz", 4, None),
        ("edgelists/flights-airport.csv", 1, ","),
        ("edgelists/foodweb-baydry.konect", 2, None),
        ("edgelists/netscience.csv", 0, None),
        ("embedding/blogcatalog_edges.csv.gz", 1, ","),
        ("embedding/ppi_edges.txt", 0, None),
    ],
)
@pytest.mark.filterwarnings("ignore:.*edges were taken")
def test_published_edge_lists(public_data, name, skipped, separator):
    path = public_data / name
    with (gzip.open if name.endswith(".gz") else open)(path, "rt") as file:
        lines = file.read().splitlines()[skipped:]
    width = len(lines[0].split(separator))
    fields = (separator or " ").join(lines).split(separator)
    g = nh.read_graph(path, weight=3 if width == 3 else None)
    for column, ends in enumerate(g.edges()):
        assert g.ids[ends].tolist() == fields[column::width]
    if width == 3:
        assert np.array_equal(g.weight(), np.array(fields[2::3], np.float32))
