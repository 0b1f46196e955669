"""Graphs: each replayed kernel has its node, and the ranges of its capture or none."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import pairwise
from statistics import median

import duckdb
import pytest

from harness import apps, timeline
from harness.attach import WAYS, running
from harness.live import ask
from harness.live_kernels import TOLERANCE_NS, assert_as_run, in_timeline
from harness.receiver import read_spans
from harness.rig import one_runtime
from harness.roctx import build_stand_in
from harness.samples import picture
from harness.spans import assert_sound, of_category

REPLAYS = 4
# The kernels of `captures ranges`: each one's name, workgroups and ranges.
LAYERS = [
    ("first", 9, ()),
    ("first", 1, ("attention",)),
    ("second", 1, ("attention",)),
    ("first", 1, ("mlp",)),
    *2 * [("first", 2, ("mlp", "gate on 2"))],
]


def ranges_of(work):
    prefix = "captured_in."
    numbered = {k.removeprefix(prefix): v for k, v in work.arguments.items() if prefix in k}
    return tuple(numbered[number] for number in sorted(numbered, key=int))


def described(kernel):
    return kernel.name, kernel.arguments["grid_x"] // 64, ranges_of(kernel)


def replays(found, *categories):
    """The operations of each replay, in the order of their nodes."""
    by_launch = defaultdict(list)
    for work in found.of(*(categories or ["kernel"])):
        if "graph_launch" in work.arguments:
            by_launch[work.arguments["graph_launch"]].append(work)
    nodes = (by_launch[launch] for launch in sorted(by_launch))
    return [sorted(each, key=lambda it: it.arguments.get("graph_node", 0)) for each in nodes]


def each_replay(done):
    return [list(map(described, kernels)) for kernels in replays(done.timeline)]


def credited(summary):
    return {it["name"]: it["kernels"] for it in summary["ranges"] if it["kernels"]}


def length(items):
    return sum(it.end - it.start for it in items)


def test_each_range_of_a_capture_has_its_own_kernels_in_every_replay(live, rocspan):
    done = live("captures ranges")
    done.assert_whole()
    found = done.timeline
    assert each_replay(done) == REPLAYS * [LAYERS]
    for number, operations in enumerate(replays(found, "kernel", "copy")):
        places = [
            [it.arguments[f"graph_{k}"] for k in ("id", "replay", "node")] for it in operations
        ]
        assert places == [[1, number, node] for node in range(7)]
        assert [ranges_of(it) for it in operations if it.category == "copy"] == [("attention",)]
        drawn = found.of("graph_replay")[number]
        assert (drawn.name, drawn.start, drawn.end) == (
            "graph 1",
            operations[0].start,
            operations[-1].end,
        )
    assert Counter(it.name for it in found.of("gpu_range")) == {
        "attention": 4,
        "mlp": 4,
        "gate on 2": 8,
    }
    [made], [ended] = (
        done.named("hipGraphInstantiate", "hip"),
        done.named("hipStreamEndCapture", "hip"),
    )
    assert made.arguments["args.graph"] == ended.arguments["args.pGraph"]
    launched = {it.arguments["args.graphExec"] for it in done.named("hipGraphLaunch", "hip")}
    assert launched == {made.arguments["args.pGraphExec"]}

    summary = rocspan.summary(done.trace)
    assert credited(summary) == {"attention": 8, "mlp": 12, "gate on 2": 8}
    for row in summary["ranges"]:
        own = [it for it in found.of("kernel", "copy") if row["name"] in ranges_of(it)]
        assert (row["gpu_ns"], row["calls"]) == (length(own), len(done.named(row["name"], "roctx")))
    [graph], [steps] = summary["graphs"], summary["steps"]
    assert (graph["graph_id"], graph["nodes"], graph["replays"]) == (1, 7, REPLAYS)
    assert graph["total_ns"] == length(found.of("graph_replay"))
    periods = [b.start - a.start for a, b in pairwise(found.of("graph_replay"))]
    assert graph["period_ns"] == pytest.approx(median(periods), rel=0.01)
    assert (steps["name"], steps["count"]) == ("graph 1", REPLAYS)
    assert steps["gpu_ns"] == graph["gpu_ns"] == length(found.of("kernel", "copy"))
    assert picture(rocspan.export(done.trace, name="again.pftrace")) == picture(done.trace)
    # Whichever stream a kernel was captured on, it is shown on that of the replay.
    ran = [replace(it, order=replace(it.order, stream=1)) for it in live.rig.device().kernels]
    assert_as_run(in_timeline(found), ran, replayed=True)


@one_runtime
def test_a_replay_is_no_step_where_ranges_are(live, rocspan):
    summary = rocspan.summary(live("captures steps").trace)
    assert [(it["name"], it["count"]) for it in summary["steps"]] == [("decode", REPLAYS)]
    assert credited(summary) == {"decode": 24, "attention": 8, "mlp": 12, "gate on 2": 8}


@pytest.mark.parametrize(("mode", "sizes", "ids"), [("update", [1, 2], {1}), ("two", [1], {1, 2})])
def test_a_later_capture_takes_the_place_of_an_earlier(live, mode, sizes, ids):
    done = live(f"captures {mode}")
    old, new = ([("first", n, (f"{word} on {n}",)) for n in sizes] for word in ("old", "new"))
    assert each_replay(done) == REPLAYS * [old] + REPLAYS * [new]
    assert {it.arguments["graph_id"] for it in done.timeline.of("kernel")} == ids


def test_forked_streams(live):
    branches = [("left", 2), ("left", 4), ("right", 3), ("right", 5)]
    between = {("first", size, ("branches", f"{side} on {size}")) for side, size in branches}
    first, *others = each_replay(live("captures fork"))
    assert others == (REPLAYS - 1) * [first]
    assert (first[0][2], set(first[1:5]), first[5][2]) == (
        ("before on 1",),
        between,
        ("branches", "after on 1"),
    )


def test_branches_that_look_alike_have_only_the_ranges_that_they_share(live):
    ranges = [ranges for *_, ranges in each_replay(live("captures alike"))[0]]
    assert ranges == [("before on 1",), *4 * [("branches",)], ("branches", "after on 1")]


@one_runtime
def test_very_many_branches_that_look_alike_keep_the_name_that_they_share(live, rocspan):
    expected = {"before on 9": REPLAYS, "expert on 1": 20 * REPLAYS, "after on 8": REPLAYS}
    assert credited(rocspan.summary(live("captures wide").trace)) == expected


def test_branches_that_exchange_their_grids_are_not_taken_for_each_other(live):
    ranges = [sorted(it for *_, it in each) for each in each_replay(live("captures swapped"))]
    assert ranges == REPLAYS * [[("left on 1",), ("right on 2",)]] + REPLAYS * [[(), ()]]


@one_runtime
def test_a_range_around_each_capture_is_no_step(live, rocspan):
    steps = rocspan.summary(live("captures two").trace)["steps"]
    assert {it["name"]: it["count"] for it in steps} == {"graph 1": REPLAYS, "graph 2": REPLAYS}


def test_a_graph_that_no_longer_matches_its_capture_has_none_of_its_ranges(live):
    done = live("captures disabled")
    assert each_replay(done)[REPLAYS:] == REPLAYS * [[("first", 2, ())]]
    assert "does not match" in done.stderr


@one_runtime
def test_a_helper_thread_captures_for_the_ranges_of_the_capturing_one(live):
    assert each_replay(live("captures helper")) == REPLAYS * [[("first", 1, ("backward on 1",))]]


@one_runtime
def test_a_capture_in_a_pause_counts(live, tmp_path):
    done = live("captures paused", env={"ROCTX_LIBRARY": str(build_stand_in(tmp_path))})
    assert not done.named("hipStreamBeginCapture", "hip")
    # A range that is started in a pause is never recorded.
    pushed = [
        (name, size, tuple(it for it in ranges if it != "mlp")) for name, size, ranges in LAYERS
    ]
    assert each_replay(done) == REPLAYS * [pushed]


@one_runtime
@pytest.mark.parametrize("way", WAYS)
def test_a_graph_from_before_an_attachment_has_nodes_and_no_ranges(live, way):
    with running(live, way, "captures asked") as program:
        ask(program.process, "")
        for _ in range(2):
            with program.attached() as attachment:
                ask(program.process, "")
                done = attachment.detach()
            assert each_replay(done) == REPLAYS * [[(name, size, ()) for name, size, _ in LAYERS]]


@one_runtime
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--range-include-regex", "attention"], {"attention": 8}),
        (["--range-exclude-regex", "gate"], {"attention": 8, "mlp": 4}),
        (["--kernel-include-regex", "second"], {"attention": 4}),
        (["--kernel-trace", "--marker-trace"], {"attention": 8, "mlp": 12, "gate on 2": 8}),
    ],
)
def test_filters_know_the_ranges_of_a_capture(live, rocspan, options, expected):
    done = live("captures ranges", *options)
    assert credited(rocspan.summary(done.trace)) == expected
    assert done.total("unreported") == 0
    assert {it.name for it in done.timeline.of("gpu_range")} == set(expected)
    assert [it["replays"] for it in rocspan.summary(done.trace)["graphs"]] == [REPLAYS]


@one_runtime
def test_rotated_pieces_have_the_ranges_of_a_capture_in_the_first(live, rocspan):
    live("captures ranges 1500", "--rotate", "60KB", "--flush-interval", "10ms")
    pieces = sorted(live.folder.glob("out*.pftrace"))
    assert len(pieces) > 2
    each = [rocspan.summary(piece) for piece in pieces]
    assert sum(credited(it).get("mlp", 0) for it in each) == 3 * 1500
    assert sum(graph["replays"] for it in each for graph in it["graphs"]) == 1500


@one_runtime
def test_a_replay_is_a_span_and_rows_have_their_nodes(live):
    live("captures ranges", "-o", "out.otlp.jsonl", "-o", "out.parquet")
    spans = read_spans(live.folder / "out.otlp.jsonl")
    by_id, work = assert_sound(spans), of_category(spans, "kernel", "copy")
    assert len(of_category(spans, "graph_replay")) == REPLAYS
    for replay in of_category(spans, "graph_replay"):
        own = [it for it in work if by_id[it.parent_id].parent_id == replay.span_id]
        assert sorted(it.attributes["rocm.graph.node"] for it in own) == list(range(7))
        assert replay.end >= max(it.end for it in own)
        assert (replay.attributes["rocm.graph.id"], replay.attributes["rocm.gpu.kernels"]) == (1, 6)
    innermost = {None: 4, "attention": 12, "mlp": 4, "gate on 2": 8}
    assert Counter(it.attributes.get("rocm.graph.range") for it in work) == innermost
    rows = duckdb.read_parquet(str(live.folder / "out.parquet"))
    assert dict(rows.aggregate("annotation, count(*)").fetchall()) == innermost
    by_node = rows.aggregate("graph_node, count(distinct graph_launch)").fetchall()
    assert dict(by_node) == dict.fromkeys(range(7), REPLAYS)


@pytest.mark.parametrize(("program", "nodes"), [("captures fork", 6), ("captures update", 2)])
def test_whole_replays_have_the_devices_times(live, rocspan, program, nodes):
    done = live(program, "--graph-trace", "graph")
    done.assert_whole()
    whole = done.timeline.of("kernel")
    assert {it.name for it in whole} == {"graph 1"}
    assert [call.name for call, _ in done.timeline.flows] == len(whole) * ["hipGraphLaunch"]
    [graph] = rocspan.summary(done.trace)["graphs"]
    assert (graph["nodes"], graph["replays"], graph["gpu_ns"]) == (nodes, len(whole), None)
    ran = sorted(live.rig.device().kernels, key=lambda it: it.start)
    assert len(ran) == nodes * len(whole)
    for index, shown in enumerate(whole):
        own = ran[index * nodes :][:nodes]
        assert abs(shown.start - own[0].start) <= TOLERANCE_NS
        assert abs(shown.end - max(it.end for it in own)) <= TOLERANCE_NS


def test_a_recordings_graphs_go_by_their_size(rocspan, corpus):
    recording = corpus / "kineto/sglang-decode"
    launched = Counter(
        call.id
        for call, _ in timeline.load(rocspan.export(recording)).flows
        if call.name == "hipGraphLaunch"
    )
    graphs = rocspan.summary(recording)["graphs"]
    assert {it["nodes"]: it["replays"] for it in graphs} == Counter(launched.values()) != {}


@pytest.mark.apps
@apps.on_hip6
def test_llama_cpp_has_the_same_nodes_in_each_replay_and_a_decode_step(live, rocspan):
    tokens = 24
    done = apps.llama_bench(live.folder, "-p", 0, "-n", tokens, "-r", 2).traced(live)
    done.assert_whole()
    assert "does not match" not in done.stderr
    by_graph = defaultdict(list)
    for kernels in replays(done.timeline):
        nodes = tuple((it.arguments["graph_node"], it.full_name) for it in kernels)
        by_graph[kernels[0].arguments["graph_id"]].append(nodes)
    assert all(len(set(each)) == 1 for each in by_graph.values())
    launches = done.named("hipGraphLaunch", "hip")
    assert sum(map(len, by_graph.values())) == len(launches) > tokens

    summary = rocspan.summary(done.trace)
    assert {it["graph_id"]: it["replays"] for it in summary["graphs"]} == {
        graph: len(each) for graph, each in by_graph.items()
    }
    decode, graph = summary["steps"][0], summary["graphs"][0]
    assert (decode["name"], decode["count"]) == (graph["name"], graph["replays"])
    assert decode["gpu_ns"] == graph["gpu_ns"] <= graph["total_ns"] <= decode["duration_ns"]
