"""A step has all the work that it launched, in every output, and its time adds up."""

import re
from collections import Counter

import pytest

from harness import timeline
from harness.corpus import cases
from harness.metrics import exported, get, samples
from harness.places import ROOT
from harness.pytorch import Profile, training
from harness.reference import steps as reference
from harness.spans import assert_sound, of_category
from harness.synthetic import Run

PARTS = ("compute_ns", "exposed_collective_ns", "exposed_copy_ns", "idle_ns", "unknown_ns")
US = 1000
STEP = {
    "duration_ns": 900 * US,
    "gpu_ns": 470 * US,
    "compute_ns": 300 * US,
    "exposed_collective_ns": 100 * US,
    "exposed_copy_ns": 20 * US,
    "idle_ns": 480 * US,
    "unknown_ns": 0,
}


def by_name(rows):
    return {row["name"]: row for row in rows}


def part(row, keys):
    return {key: row[key] for key in keys}


@pytest.fixture
def trace(tmp_path):
    return training().write(tmp_path / "in.json")


@cases("kineto/*/*", keep=lambda path: "nccl_only" not in path.name)
def test_real_traces_agree_with_an_independent_reading(rocspan, corpus, case):
    ranks, found = reference.ranks(corpus / case), rocspan.summary("--frames", corpus / case)
    for rank, items in ranks.items():
        listed = [it for row in found["steps"] if row["rank"] == rank for it in row["slowest"]]
        expected = reference.steps(items)
        assert {it["name"]: part(it, ("gpu_ns", *PARTS[:3])) for it in listed} == expected
        assert all(sum(it[key] for key in PARTS) == it["duration_ns"] for it in listed)
        [gpu] = [gpu for gpu in found["gpus"] if gpu["rank"] == rank]
        assert part(gpu, PARTS[:3]) == reference.split(reference.work(items))
        assert sum(gpu["idle_by_cause"].values()) == gpu["span_ns"] - gpu["busy_ns"]
    operators = sum(map(reference.operators, ranks.values()), Counter())
    assert {it["name"]: it["gpu_ns"] for it in found["operators"] if it["gpu_ns"]} == operators

    whole = sum(it["total_ns"] for it in found["kernels"] + found["copies"])
    spans = sum(max(it.end for it in items) - items[0].start for items in ranks.values())
    assert max(it["gpu_ns"] for it in found["ranges"]) <= whole
    assert max(it["total_ns"] for it in found["ranges"]) <= spans


def test_the_figures_that_others_found(rocspan, corpus):
    resnet = rocspan.summary(corpus / "kineto/mi300-resnet-train")
    assert by_name(resnet["ranges"])["ProfilerStep#16"]["gpu_ns"] == 22_935_406
    # The host runs two steps ahead, and its wait for their work is in no step twice.
    assert resnet["steps"][0]["duration_ns"] < resnet["gpus"][0]["span_ns"]
    ranks = rocspan.summary(corpus / "kineto/four-ranks-merged")
    assert round(ranks["gpus"][0]["exposed_collective_ns"] / 1e6, 2) == 41.07
    assert [(it["rank"], it["came_last"]) for it in ranks["stragglers"]] == [(3, 21)]


def test_the_backward_pass_is_in_its_step(rocspan, trace):
    old = ROOT / "integration/samples/format-1-pytorch.pftrace"
    for input in (trace, rocspan.export(trace), old):
        found = rocspan.summary(input)
        [steps] = found["steps"]
        assert (steps["name"], steps["count"], steps["usual"]) == ("ProfilerStep#N", 3, STEP)
        step = by_name(found["ranges"])["ProfilerStep#1"]
        assert (step["gpu_ns"], step["from_other_threads_ns"]) == (470 * US, 350 * US)
        assert {it["kind"] for it in found["ranges"]} == {"annotation", "operator"}
        assert found["outside_steps_ns"] == 0
    frame = by_name(rocspan.summary("--frames", trace)["ranges"])["model.py(12): forward"]
    assert (frame["kind"], frame["gpu_ns"]) == ("frame", 300 * US)


def test_the_range_filter_keeps_what_other_threads_launched(rocspan, trace):
    for option, pattern, kernels in [
        ("--range-include-regex", "Step#1", {"gemm": 1, "gradient": 1, "ncclDevKernel": 1}),
        ("--range-exclude-regex", "Step#1", {"gemm": 2, "gradient": 2, "ncclDevKernel": 2}),
        ("--range-include-regex", "model.py", {"gemm": 3}),
    ]:
        found = rocspan.summary(trace, option, pattern)["kernels"]
        assert {it["name"]: it["calls"] for it in found} == kernels


def test_the_slow_step_is_named_with_its_cause(rocspan, tmp_path):
    trace = training(steps=30, slow=17).write(tmp_path / "in.json")
    slowest = rocspan.summary(trace)["steps"][0]["slowest"][0]
    assert (slowest["name"], slowest["duration_ns"]) == ("ProfilerStep#17", 1400 * US)
    assert part(slowest["over_usual"], PARTS) == {**dict.fromkeys(PARTS, 0), "compute_ns": 500 * US}
    kernels = [(it["name"], it["total_ns"], it["usual_ns"]) for it in slowest["kernels"]]
    assert kernels == [("gradient", 700 * US, 200 * US)]
    text = rocspan("summary", trace).stdout
    assert re.search(r"1.40ms +\+500µs +compute \+500µs +0.017s +ProfilerStep#17", text)


def test_operators_have_their_own_work_by_shape(rocspan, trace):
    operators = by_name(rocspan.summary(trace)["operators"])
    assert (operators["aten::linear"]["calls"], operators["aten::linear"]["gpu_ns"]) == (3, 0)
    shapes = [
        (it["input_dims"], it["calls"], it["gpu_ns"]) for it in operators["aten::mm"]["shapes"]
    ]
    assert shapes == [("[[8,64],[64,8]]", 2, 200 * US), ("[[8,65],[64,8]]", 1, 100 * US)]


def test_spans_have_the_split_and_no_frames(rocspan, receiver, trace):
    rocspan("export", trace, "--otlp", receiver.http)
    by_id = assert_sound(spans := receiver.spans())
    steps = [span for span in spans if span.name.startswith("ProfilerStep")]
    for key in ("duration_ns", *PARTS[:4]):
        assert [span.attributes[f"rocm.step.{key}"] for span in steps] == [STEP[key]] * 3
    assert {span.attributes["rocm.gpu.from_other_threads_ns"] for span in steps} == {350 * US}
    under = Counter()
    for span in of_category(spans, "kernel", "copy"):
        while not span.name.startswith("ProfilerStep"):
            span = by_id[span.parent_id]
        under[span.full_name] += 1
    assert list(under.values()) == [4, 4, 4]
    assert not [span for span in spans if "model.py" in span.name]
    rocspan("export", trace, "--otlp-detail", "all", "-o", "all.otlp.jsonl")
    assert (rocspan.folder / "all.otlp.jsonl").read_text().count("model.py") == 3


def test_metrics_have_the_split(trace):
    with exported(trace) as url:
        text = get(url)
    for key in PARTS[:4]:
        [(labels, seconds)] = samples(text, f"rocm_step_{key[:-3]}_seconds_total")
        assert (labels["step"], round(seconds * 1e9)) == ("ProfilerStep#N", 3 * STEP[key])
    assert [count for _, count in samples(text, "rocm_step_duration_seconds_count")] == [3]
    on_gpu = {it["range"]: s for it, s in samples(text, "rocm_range_gpu_time_seconds_total")}
    assert round(on_gpu["ProfilerStep#N"] * 1e9) == 3 * STEP["gpu_ns"]
    assert "model.py" not in text


def test_perfetto_opens_with_steps_and_gpus_and_links_the_two_passes(rocspan, trace):
    first = rocspan.export(trace, name="first.pftrace")
    for file in (first, rocspan.export(first)):
        found = timeline.load(file, arguments=True)
        steps = found.of("step")
        assert [it.name for it in steps] == [f"ProfilerStep#{n}: 900.0µs" for n in range(3)]
        assert {it.arguments["exposed_collective_ns"] for it in steps} == {100 * US}
        busy = [it for it in found.of("gpu_activity") if len(it.track.path) == 1]
        assert sum(it.end - it.start for it in busy) == 3 * 420 * US
        assert {it.track.process for it in steps + busy} == {None}
        assert "model.py(12): forward" not in {it.name for it in found.of("gpu_range")}
        pairs = [
            (one.name, other.name, other.start - one.start) for one, other in found.other_flows
        ]
        assert pairs == [("aten::mm", "MmBackward0", 396 * US)] * 3


def test_streams_that_only_copy_share_a_track(rocspan, tmp_path):
    run = Run()
    for stream in range(1, 80):
        run.call(stream, stream * 100, stream * 100 + 5, "hipMemcpyAsync")
        run.copy(stream, stream * 100 + 10, stream * 100 + 20, stream=stream)
    run.call(100, 9000, 9010)
    run.kernel(100, 9100, 9200, stream=70)
    found = timeline.load(rocspan.export(run.write(tmp_path / "in")), arguments=True)
    tracks = {it.track.path[-1] for it in found.of("copy", "kernel")}
    assert tracks == {"Copies", "Stream 70", *(f"Stream {n}" for n in range(1, 9))}
    assert [it.arguments["stream_id"] for it in found.of("copy")] == list(range(1, 80))


def test_a_name_that_nests_counts_once(rocspan, tmp_path):
    run = Run()
    for depth in range(20):
        run.range(1 + depth, 1000 + depth, 9000 - depth, "solve")
        run.range(101 + depth, 2000 + depth, 8000 - depth, f"level {depth}")
    run.call(50, 3000, 3010)
    run.kernel(50, 4000, 4100)
    folder = run.write(tmp_path / "in")
    keys = ("calls", "total_ns", "kernels", "gpu_ns")
    found = {it["name"]: tuple(map(it.get, keys)) for it in rocspan.summary(folder)["ranges"]}
    assert found == {"solve": (20, 8000, 1, 100), "level N": (20, 6000, 1, 100)}
    with exported(folder) as url:
        text = get(url)
    assert [round(s * 1e9) for _, s in samples(text, "rocm_range_gpu_time_seconds_total")] == [
        100
    ] * 2


def test_the_straggler_is_in_the_json_and_on_its_spans(rocspan, receiver, tmp_path):
    for rank, late in enumerate([0, 600]):
        profile = Profile(rank)
        for at in range(0, 20_000, 5000):
            profile.launch(at + late, at + late + 10, at + 3610, "rccl_main_kernel(ncclDevComm*)")
        profile.write(tmp_path / f"rank{rank}.json")
    [straggler] = rocspan.summary(tmp_path)["stragglers"]
    assert part(straggler, ("rank", "came_last", "late_ns")) == {
        "rank": 1,
        "came_last": 4,
        "late_ns": 2400 * US,
    }
    rocspan("export", tmp_path, "--otlp", receiver.http)
    keys = ("came_last", "late_by_ns", "is_straggler")
    said = Counter(
        (span.end - span.start, *(span.attributes.get(f"rocm.collective.{key}") for key in keys))
        for span in of_category(receiver.spans(), "kernel")
    )
    assert said == {
        (3600 * US, "rank 1", 600 * US, None): 4,
        (3000 * US, "rank 1", 600 * US, True): 4,
    }


@pytest.mark.parametrize("mode", ["pool", "autograd", "requests"])
def test_live_steps_have_the_work_of_their_helpers(live, rocspan, receiver, mode):
    done = live(f"helpers {mode}", "--otlp", receiver.http)
    done.assert_whole()
    # The first is the one before the steps.
    kernels = [it.end - it.start for it in done.timeline.of("kernel")][1:]
    expected = {f"step {n}": sum(kernels[10 * n : 10 * n + 10]) for n in range(10)}
    assert len(kernels) == 100

    sent = {it.full_name: it.attributes for it in of_category(receiver.spans(), "roctx")}
    assert {name: sent[name]["rocm.gpu.kernel_ns"] for name in expected} == expected
    found = rocspan.summary(done.trace)
    ranges = by_name(found["ranges"])
    assert {name: ranges[name]["gpu_ns"] for name in expected} == expected
    [steps] = [it for it in found["steps"] if it["gpu_ns"]]
    assert (steps["name"], steps["count"], steps["gpu_ns"]) == ("step N", 10, sum(kernels))
    assert steps["duration_ns"] == sum(sent[name]["rocm.step.duration_ns"] for name in expected)
    if mode == "requests":
        assert ranges["serve"]["gpu_ns"] == ranges["request"]["gpu_ns"] == sum(kernels)
    if mode == "autograd":
        assert (ranges["backward"]["kernels"], ranges["load data"]["kernels"]) == (50, 0)


def test_a_prefetch_does_not_make_the_wait_for_earlier_steps_idle(rocspan, tmp_path):
    profile = Profile()
    for step in range(10):
        profile.annotation(f"ProfilerStep#{step}", 100 * step, 100 * step + 90)
        profile.launch(100 * step + 1, 100 * step + 10, 100 * step + 30, "Memcpy HtoD", stream=3)
        profile.launch(100 * step + 20, 1000 * step + 30, 1000 * step + 1030)
    trace = profile.write(tmp_path / "in.json")
    [steps] = rocspan.summary(trace)["steps"]
    assert (steps["usual"]["duration_ns"], steps["idle_ns"]) == (1020 * US, 10 * US)
    assert len({it.track for it in timeline.load(rocspan.export(trace)).of("step")}) == 1


@pytest.mark.parametrize("linked", [True, False])
def test_autograd_serves_the_training_thread_and_not_a_loader(rocspan, tmp_path, linked):
    profile = training()
    profile.events = [it for it in profile.events if linked or it["cat"] != "fwdbwd"]
    profile.annotation("load", 0, 5000, tid=300)
    profile.launch(2, 5, 8, "augment" if linked else "Memcpy HtoD", tid=300, stream=9)
    [steps] = rocspan.summary(profile.write(tmp_path / "in.json"))["steps"]
    assert (steps["name"], steps["gpu_ns"]) == ("ProfilerStep#N", 3 * STEP["gpu_ns"])


@pytest.mark.parametrize("name", ["step{}", "decode {}"])
def test_a_range_that_covers_only_its_start_leaves_a_step_whole(rocspan, tmp_path, name):
    run = Run()
    for step, at in enumerate(range(1000, 6000, 1000), 1):
        run.range(100 + step, at, at + 900, name.format(step))
        run.call(step, at + 50, at + 60)
        run.kernel(step, at + 70, at + 870)
    run.range(200, 3950, 4020, "save checkpoint")
    [steps] = rocspan.summary(run.write(tmp_path / "in"))["steps"]
    assert (steps["name"], steps["count"], steps["compute_ns"]) == (name.format("N"), 5, 4000)


def test_an_operator_and_an_annotation_of_one_name_are_apart(rocspan, tmp_path):
    profile = Profile()
    profile.annotation("attention", 0, 100)
    profile.operator("attention", 10, 90)
    profile.launch(20, 30, 40)
    found = rocspan.summary(profile.write(tmp_path / "in.json"))["ranges"]
    assert [(it["total_ns"], it["gpu_ns"]) for it in found] == [
        (100 * US, 10 * US),
        (80 * US, 10 * US),
    ]
