"""How the benchmarks arrive at a ratio and report it, with made-up times in place of workers."""

import csv

import numpy as np
import pytest

import ledger
from chart import draw_chart
from ledger import Figure
from limits import limit_of
from profiler import place_of, summary
from summary import print_summary, save_slower_cases
from sweep.contest import contest
from sweep.feature import Case, Feature
from sweep.inputs import GRAPHS, POOL_SIZE, POOL_STRIDE, Inputs, write_inputs

CASE = Case("spmm sum", "", "tiny", 3, backward=False, avx2=False)
FEATURE = Feature("spmm sum", methods={}, cost=None)


@pytest.fixture(autouse=True)
def _an_empty_ledger():
    ledger.FIGURES.clear()


class Scripted:
    """Each method has the seconds that it takes to prepare and to call, and its digest."""

    def __init__(self, library, **methods):
        self.library, self.methods = library, methods

    def ask(self, request, name, *_):
        if request == "set_case":
            return list(self.methods)
        prepare, call, digest = self.methods[name]
        answers = {"check": (prepare, call, digest), "time_first": prepare + call}
        return answers.get(request, call)


def test_the_fastest_peer_is_chosen_for_repeats_and_for_first_calls():
    workers = [
        Scripted("nearhop", NumPy=(0.003, 0.001, [1])),
        Scripted("torch", csr=(0.010, 0.002, [1]), scatter=(0, 0.003, [1])),
    ]
    results = contest(workers, "aggregation", CASE, FEATURE)
    repeat, first = results["repeat"]["NumPy"], results["first"]["NumPy"]
    assert (repeat.peer_name, repeat.ratio) == ("csr", pytest.approx(2))
    assert (first.peer_name, first.ratio) == ("scatter", pytest.approx(0.75))


def test_results_that_differ_are_not_timed():
    workers = [Scripted("nearhop", NumPy=(0, 1, [1, 2])), Scripted("dgl", DGL=(0, 1, [1, 2.1]))]
    with pytest.raises(AssertionError, match="spmm sum, tiny, width 3: DGL"):
        contest(workers, "aggregation", CASE, FEATURE)


def test_the_summary_lists_each_slower_case_worst_first(capsys, tmp_path):
    slower = Figure(0.25, 0.002, "DGL", 0.7, "gather 75%, torch 25%")
    figures = {"A": {"fast": Figure(8), "slow": Figure(0.5)}, "B": {"x, y": slower, "z": Figure(1)}}
    print_summary(figures)
    lines = capsys.readouterr().out.splitlines()
    assert "| A | 2 | 2.00x | 0.50x | 1 |" in lines
    assert "| All | 4 | 1.00x | 0.25x | 2 |" in lines
    expected = [
        ["B", "x, y", "0.250", "2", "DGL", "70%", "The machine", "gather 75%, torch 25%"],
        ["A", "slow", "0.500", "", "", "", "Not established", ""],
    ]
    assert lines[-2:] == [f"| {' | '.join(row)} |" for row in expected]
    save_slower_cases(figures, tmp_path / "slower.csv")
    assert list(csv.reader((tmp_path / "slower.csv").read_text().splitlines()))[1:] == expected


@pytest.mark.parametrize(
    ("name", "figure", "limit"),
    [
        ("fast, NumPy, first call", Figure(0.5, 1), "A new graph"),
        ("slow, NumPy, first call", Figure(0.5, 0.015), "Not established"),
        ("slow, NumPy, first call", Figure(0.5, 0.025), "A new graph"),
        ("slow, torch", Figure(0.01, 0.5), "A stall"),
        ("fast, torch", Figure(0.5, 1e-4), "Python"),
        ("fast, torch", Figure(0.5, 1e-2), "Not established"),
        ("slow, torch", Figure(0.5, 1e-4, profile="waiting threads 50%, Python 20%"), "Python"),
        ("slow, torch", Figure(0.5, 1e-4, profile="gather 80%, Python 20%"), "Not established"),
        ("slow, torch", Figure(0.5, 1e-2, profile="Python 50%"), "Python, in a longer call"),
        ("slow, C++", Figure(0.5, profile="multiply_tile 40%, widen_block 10%"), "Dense products"),
        ("slow, width 3, C++", Figure(0.5), "Narrow rows"),
        ("slow, width 300, C++", Figure(0.95), "Even"),
    ],
)
def test_a_limit_is_named_only_where_the_figures_show_it(name, figure, limit):
    figures = {
        f"{case}, {interface}": Figure(ratio, 0.01)
        for case, ratio in (("fast", 2), ("slow", 0.5))
        for interface in ("C++", "NumPy")
    }
    assert limit_of("A", name, figures | {name: figure}).name == limit


def test_a_later_run_replaces_only_its_own_cases(tmp_path):
    path = tmp_path / "ledger.json"
    kept = Figure(0.999, 0.002, "DGL", 0.5, "gather 100%")
    ledger.record("A", "again", 1)
    ledger.FIGURES["A"]["kept"] = kept
    ledger.save_figures(path)
    ledger.FIGURES.clear()
    ledger.load_figures(path)
    ledger.record("A", "again", 3)
    assert ledger.FIGURES["A"] == {"again": Figure(3), "kept": kept}


def test_a_profile_names_our_functions_and_other_libraries():
    in_a_loop = "std::_Function_handler<void (nearhop::TaskQueue&), nearhop::cpu::N_AVX3::gather("
    samples = [(in_a_loop, "/build/sweep_worker")] * 3 + [("at::add", "/lib/libtorch_cpu.so")]
    assert summary(place_of(*sample) for sample in samples) == "gather 75%, torch 25%"


def test_the_chart_names_each_table_and_its_mean(tmp_path):
    draw_chart({"A & B": {"one": Figure(2), "two": Figure(8)}}, tmp_path / "chart.svg")
    text = (tmp_path / "chart.svg").read_text()
    assert ">A &amp; B<" in text
    assert ">4.0x<" in text


@pytest.mark.parametrize("name", [name for name in GRAPHS if name != "large"])
def test_the_sweeps_graphs_are_simple_and_undirected(name, tmp_path):
    write_inputs(tmp_path, name)
    inputs = Inputs(tmp_path, name)
    src, dst = inputs.edge_index
    edges = set(zip(src.tolist(), dst.tolist(), strict=True))
    assert len(edges) == inputs.num_edges
    assert edges == {(b, a) for a, b in edges}
    assert (src != dst).all()
    assert (inputs.batch[src] == inputs.batch[dst]).all()


def test_long_operands_go_round_the_pool(tmp_path):
    write_inputs(tmp_path, "tiny")
    inputs = Inputs(tmp_path, "tiny")
    expected = inputs.pool[(2 * POOL_STRIDE + np.arange(3 * 500_000)) % POOL_SIZE]
    np.testing.assert_array_equal(inputs.values(2, 3, 500_000).ravel(), expected)
    np.testing.assert_array_equal(inputs.values(2, 5), expected[:5])
