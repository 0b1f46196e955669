"""Recordings made to hit what Perfetto gets wrong in silence, and what confuses a join."""

import random

import pytest

from harness import timeline
from harness.exactness import assert_exact
from harness.synthetic import Run


@pytest.fixture
def exact(rocspan, tmp_path):
    """Exports runs from one folder, checks all of the result, and returns it."""

    def export(*runs, shuffle=None, arguments=False):
        for run in runs:
            folder = run.write(tmp_path / "run", shuffle)
        return assert_exact(rocspan.export(folder), folder, arguments=arguments)

    return export


@pytest.fixture
def exported(rocspan, tmp_path):
    """Exports a run whose records cannot all be drawn as they stand."""

    def export(run):
        found = timeline.load(rocspan.export(run.write(tmp_path / "run")), arguments=True)
        assert found.import_errors == []
        return found

    return export


def launches(*times, pid=100):
    """A run with one launch for each kernel's start and end."""
    run = Run(pid)
    for id, (start, end) in enumerate(times, 1):
        run.call(id, 10 * id, 10 * id + 5)
        run.kernel(id, start, end)
    return run


def spans(slices):
    return sorted((found.name, found.start, found.end) for found in slices)


@pytest.mark.parametrize(
    "times",
    [
        pytest.param([(100, 300), (200, 400), (250, 500), (350, 360)], id="partial overlaps"),
        pytest.param([(200, 300), (100, 200), (300, 400)], id="touching"),
        pytest.param([(100, 200), (100, 400), (100, 300), (100, 300), (250, 400)], id="equal"),
        pytest.param([(100, 100), (100, 200), (100, 100), (200, 200), (150, 150)], id="no length"),
    ],
)
def test_awkward_times_on_a_stream_and_on_a_thread(exact, times):
    run = launches(*times)
    for id, (start, end) in enumerate(times, 1):
        run.call(100 + id, start, end, "hipStreamQuery", tid=101)
        run.range(200 + id, start, end, f"range {id}", tid=102)
    assert len(exact(run).flows) == len(times)


def test_a_launch_of_no_length_and_work_that_starts_with_its_launch(exact):
    run = Run()
    run.call(1, 100, 100)
    run.kernel(1, 200, 300)
    run.call(2, 400, 450)
    run.kernel(2, 400, 500)
    run.call(3, 600, 600)
    run.kernel(3, 600, 600)
    assert len(exact(run).flows) == 3


def test_one_call_owns_20_000_kernels(exact):
    run = Run()
    run.call(1, 100, 900, "hipGraphLaunch")
    for n in range(20_000):
        run.kernel(1, 500 + 10 * n, 512 + 10 * n, stream=1 + n % 3)
    assert len(exact(run).flows) == 20_000


@pytest.mark.parametrize("seed", range(3))
def test_a_dense_run_with_shuffled_rows(exact, seed):
    dice, run, ids = random.Random(seed), Run(), iter(range(1, 10**6))
    for tid in (100, 101, 102):
        now = 1000
        for n in range(300):
            id, end = next(ids), now + dice.randrange(1, 8)
            run.call(id, now, end, tid=tid)
            if dice.random() < 0.3:
                id = next(ids)
                run.call(id, now, dice.randint(now + 1, end), "hsa_signal_store", tid, api="hsa")
            if dice.random() < 0.2:
                run.range(next(ids), now, end + dice.randrange(40), f"range {n}", tid)
            for _ in range(dice.randrange(4)):
                start = now + dice.randrange(30)
                work = id, start, start + dice.randrange(12)
                run.kernel(*work, tid=tid, gpu=dice.randrange(2), stream=dice.randrange(3))
            if dice.random() < 0.2:
                run.copy(id, end, end + dice.randrange(20), dice.randrange(2), dice.randrange(3))
            now = end + dice.randrange(3)
    found = exact(run, shuffle=dice)
    assert len(found.flows) == len(found.of("kernel", "copy"))


def test_the_flow_leaves_from_the_hip_call_around_the_hsa_call(exact):
    run = Run()
    run.call(1, 100, 200)
    run.call(2, 120, 130, "hsa_signal_store_screlease", api="hsa")
    run.kernel(2, 300, 400)
    run.call(3, 490, 600, "hipDeviceSynchronize", tid=101)
    run.call(4, 500, 510, "hsa_signal_store_screlease", api="hsa")
    run.kernel(4, 700, 800)
    sources = {work.start: call.name for call, work in exact(run).flows}
    assert sources == {300: "hipLaunchKernel", 700: "hsa_signal_store_screlease"}


def test_two_processes_use_the_same_ids(exact):
    runs = [launches((100, 200), (300, 400), pid=pid) for pid in (100, 200)]
    for run in runs:
        run.call(3, 40, 50, "hipMemcpyAsync")
        run.copy(3, 500, 600)
    found = exact(*runs)
    assert sorted(work.track.pid for _, work in found.flows) == [100] * 3 + [200] * 3


def test_two_recordings_have_the_same_pid(rocspan, tmp_path):
    folders = [launches((n, n + 50)).write(tmp_path / f"node{n}") for n in (100, 120)]
    found = assert_exact(rocspan.export(*folders), *folders)
    assert len({work.track.process for _, work in found.flows}) == 2


def test_a_launch_keeps_its_work_where_a_later_call_repeats_its_id(rocspan, tmp_path):
    run = Run()
    run.call(1, 1000, 1010, "hipMemsetAsync")
    run.call(1, 1020, 1030, "hipArray3DCreate")
    run.kernel(1, 1100, 1200)
    found = timeline.load(rocspan.export(run.write(tmp_path / "in")))
    assert [call.name for call, _ in found.flows] == ["hipMemsetAsync"]


def test_id_0_joins_nothing(exact):
    run = Run()
    run.call(0, 10, 20)
    run.kernel(0, 100, 200)
    run.copy(0, 300, 400)
    assert exact(run).flows == []


def test_work_is_not_joined_to_a_call_of_another_thread(exact):
    run = Run()
    run.call(1, 10, 20)
    run.kernel(1, 100, 200, tid=555)
    assert exact(run).flows == []


def test_rows_that_stand_twice_count_once(exact):
    run = launches((100, 200), (300, 400))
    run.copy(1, 500, 600)
    for table, rows in run.tables.items():
        if table != "agent_info":
            rows += rows
    assert len(exact(run).of("hip", "kernel", "copy")) == 5


def test_inverted_times_are_marked(exported):
    run = launches((100, 200), (400, 300), (500, 600))
    run.call(9, 80, 70, "hipFree")
    found = exported(run)
    damaged = [item for item in found.slices if "rocspan_damaged" in item.arguments]
    assert spans(damaged) == [("hipFree", 80, 80), ("scale", 400, 400)]
    assert spans(found.of("kernel")) == [
        ("scale", *t) for t in [(100, 200), (400, 400), (500, 600)]
    ]
    assert found.facts("damaged") == [2]


def test_a_kernel_before_its_launch_is_marked_and_not_moved(exported):
    run = launches((100, 200))
    run.call(2, 500, 510)
    run.kernel(2, 300, 400)
    found = exported(run)
    assert spans(found.of("kernel")) == [("scale", 100, 200), ("scale", 300, 400)]
    assert [item.start for item in found.slices if "rocspan_damaged" in item.arguments] == [300]
    # Perfetto cannot draw a flow back in time, and a reversed one would be a lie.
    assert [(call.start, work.start) for call, work in found.flows] == [(10, 100)]


def test_ranges_that_overlap_each_get_the_work_launched_in_them(exact):
    run = Run()
    run.range(1, 100, 300, "first")
    run.range(2, 200, 400, "second")
    for id, start in [(3, 150), (4, 350)]:
        run.call(id, start, start + 10)
        run.kernel(id, start + 1000, start + 1050)
    assert spans(exact(run).of("gpu_range")) == [("first", 1150, 1200), ("second", 1350, 1400)]


def test_work_belongs_to_the_range_that_launched_it_long_before(exact):
    late, run = 3600 * 10**9, Run()
    run.range(1, 100, 200, "outer")
    run.range(2, 110, 150, "inner")
    run.range(3, late - 100, late + 900, "open while it ran")
    run.call(4, 120, 130)
    run.kernel(4, late, late + 100)
    run.call(5, 160, 170)
    run.kernel(5, late + 200, late + 300)
    run.call(6, 180, 190)
    run.kernel(6, late + 50, late + 60, gpu=1, stream=2)
    projected = [
        (item.name, item.track.number("GPU"), item.track.number("Stream"), item.start, item.end)
        for item in exact(run).of("gpu_range")
    ]
    assert sorted(projected) == [
        ("inner", 0, 1, late, late + 100),
        ("outer", 0, 1, late, late + 300),
        ("outer", 1, 2, late + 50, late + 60),
    ]


def test_memory_and_scratch_are_counted_for_each_gpu(exact):
    run = launches((100, 200))
    run.allocation(0, 1000, 1010, 0xA000, 4096)
    run.allocation(0, 1100, 1110, 0xFFFF_0000_0000_0000, 1024)
    run.allocation(0, 1200, 1210, 0xC000, 64, gpu=1)
    run.allocation(0, 1300, 1310, 0xA000, 0)
    run.allocation(0, 1400, 1410, 0xDEAD, 0)  # allocated before the recording began
    run.allocation(0, 1500, 1510, 0xFFFF_0000_0000_0000, 0)
    run.scratch(2000, 2010, queue=1, size=500)
    run.scratch(2100, 2110, queue=2, size=300)
    run.scratch(2200, 2210, queue=1, size=0)
    counters = {
        (track.number("GPU"), "scratch" in track.path[-1].lower()): [value for _, value in samples]
        for track, samples in exact(run, shuffle=random.Random(1)).counters.items()
    }
    assert counters == {
        (0, False): [4096, 5120, 1024, 0],
        (1, False): [64],
        (0, True): [500, 800, 300],
    }


def test_a_kernel_is_short_on_its_slice_and_whole_in_its_details(exported):
    run = Run()
    run.kernel(1, 100, 200, "_ZN4demo6reduceIfLi32EEEvPT_j.kd")
    [kernel] = exported(run).of("kernel")
    assert kernel.name == "demo::reduce<float, 32>"
    assert kernel.full_name == "void demo::reduce<float, 32>(float*, unsigned int)"
    sizes = [kernel.arguments[f"{of}_{axis}"] for of in ("grid", "workgroup") for axis in "xyz"]
    assert sizes == [1024, 8, 3, 64, 2, 1]


def test_names_stay_text(exact):
    run = Run()
    for id, name in enumerate(['a "b", c', "two\nlines", "=1+1", "步骤 ✓", "k" * 6000], 1):
        run.range(id, 100 * id, 100 * id + 50, name)
        run.kernel(0, 100 * id, 100 * id + 50, name)
    assert len(exact(run).of("kernel", "roctx")) == 10
