"""What a live trace says of calls, copies, memory, markers and agents."""

import re
import subprocess
from collections import Counter

import pytest

from harness.live import SOURCE, tally
from harness.packets import decompressed
from harness.rig import ABSENT, need_null_gpu, one_runtime

ROCTX = pytest.mark.parametrize("library", ["libroctx64.so.4", "librocprofiler-sdk-roctx.so"])


def values(item):
    return {str(value) for value in item.arguments.values()}


def test_calls_have_their_main_arguments_and_their_result(live):
    done = live("streams 1 1 2 65536")
    for name in ("hipMalloc", "hipHostMalloc", "hipMemcpyAsync"):
        calls = done.named(name, "hip")
        assert calls, name
        assert all("262144" in values(call) for call in calls), name
        assert {call.arguments["result"] for call in calls} == {0}


def test_a_text_argument_is_kept_although_it_is_overwritten(live):
    [call] = live("timers").named("hipDeviceGetByPCIBusId", "hip")
    assert any(re.fullmatch(r"\w{4}:\w\w:\w\w\.\d", value) for value in values(call))


def test_a_call_that_fails_shows_its_error_and_owes_no_work(live):
    done = live("failures")
    results = dict(line.split() for line in done.stdout.splitlines())
    assert len(results) == 3
    for name, result in results.items():
        [call] = done.named(name, "hip")
        assert call.arguments["result"] == int(result) != 0
    done.assert_whole()


def test_kernels_have_their_kernel_queue_and_dispatch_ids(live):
    kernels = [k for k in live("graph 2 4").timeline.of("kernel") if k.name.startswith("graph_")]
    assert len({k.arguments["dispatch_id"] for k in kernels}) == len(kernels) == 8
    ids = {(k.name, k.arguments["kernel_id"]) for k in kernels}
    assert len(ids) == len({id for _, id in ids}) == 2
    assert all(isinstance(k.arguments["queue_id"], int) for k in kernels)
    assert kernels[0].full_name == "graph_scale(order, float*, float)"


def test_dispatch_ids_count_launches_and_the_nodes_of_graphs_in_their_order(live):
    done = live("scripted", stdin="timed:3:1 wait graph:300 wait timed:2:1 wait graph:5 wait\n")
    ids = [it.arguments["dispatch_id"] for it in done.named("timed_kernel", "kernel")]
    assert ids == sorted(set(ids)) and len(ids) == 310
    assert ids[3:303] == list(range(ids[3], ids[3] + 300))


def test_copies_have_their_true_size_and_direction(live):
    done = live("mixed", gpus=2)
    ranges = done.timeline.of("roctx")
    moved = Counter(
        (step.name, work.name, work.arguments["bytes"])
        for call, work in done.timeline.flows
        for step in ranges
        if work.category == "copy" and step.start <= call.start <= step.end
    )
    ways = "Copy host to device", "Copy device to host"
    expected = [
        (f"{memory} round trip", way, size)
        for memory in ("pinned", "pageable")
        for way in ways
        for size in (64, 1 << 18, 64 << 20)
    ]
    expected += [("2D round trip", way, 512 * 1024) for way in ways]
    expected += [("device to device", "Copy device to device", 1 << 20)]
    expected += [("memset", "Fill", 1 << 20)]
    if done.named("peer copy", "roctx"):
        expected += [("peer copy", "Copy device to device", 64 << 20)]
    assert moved == Counter(expected)
    assert len(done.named("mixed_kernel", "kernel")) == 4
    done.assert_whole()


def test_allocations_and_their_release(live):
    done = live("training 1")
    assert any(item.arguments.get("bytes") == 1 << 20 for item in done.timeline.of("memory"))
    [usage] = (
        [value for _, value in samples]
        for track, samples in done.timeline.counters.items()
        if track.number("GPU") == 0 and "scratch" not in track.path[-1].lower()
    )
    assert max(usage) - usage[-1] >= 1 << 20


def test_scratch_allocation_and_release_with_size_and_flags(live):
    done = live("scratch")
    scratch = done.timeline.of("scratch")
    assert len({item.arguments.get("bytes") or 0 for item in scratch} - {0}) >= 2
    assert all("flags" in item.arguments for item in scratch)
    need_null_gpu("a known limit above which scratch is given back")
    [usage] = (
        [value for _, value in samples]
        for track, samples in done.timeline.counters.items()
        if "scratch" in track.path[-1].lower()
    )
    assert usage[-1] < max(usage)


def test_code_objects_and_agents(live):
    done = live("hsa_dispatch 1")
    facts = done.timeline.facts
    assert any(".hsaco" in item.arguments.get("uri", "") for item in done.timeline.slices)
    assert max(map(int, facts("properties.cpu_cores_count"))) > 0
    need_null_gpu("known SIMD and wave counts")
    assert 304 * 4 in map(int, facts("properties.simd_count"))
    assert 8 in map(int, facts("properties.max_waves_per_simd"))
    assert 64 in map(int, facts("properties.wave_front_size"))
    assert b"gfx942" in decompressed(done.trace)


def test_hsa_calls_come_on_request(live):
    assert not tally(live("training 1").trace).of("hsa")
    for option in ("--hsa-trace", "--sys-trace"):
        assert "hsa_amd_memory_pool_allocate" in tally(live("training 1", option).trace).of("hsa")


@one_runtime
@pytest.mark.parametrize(
    ("option", "category"),
    [("--kernel-trace", "kernel"), ("--marker-trace", "roctx"), ("--memory-copy-trace", "copy")],
)
def test_one_kind_of_record_alone(live, option, category):
    found = tally(live("training 2", option).trace)
    assert [kind for kind in ("kernel", "roctx", "copy") if found.of(kind)] == [category]


@one_runtime
def test_the_trace_names_its_source(live):
    [source] = live("training 1").timeline.facts("rocspan_source")
    assert source in ([SOURCE] if SOURCE in ("runtime", "sdk") else ["runtime", "sdk"])


@ROCTX
def test_ranges_and_marks(live, library):
    untraced = live.rig.untraced("markers", library)
    if untraced.returncode == ABSENT:
        pytest.skip(f"{library} is absent from this runtime")
    done = live(f"markers {library}")
    assert done.stdout == untraced.stdout
    markers = done.timeline.of("roctx")
    names = ["outer", "inner", "across threads", 'a "mark", ü', "open at exit"]
    assert [item.name for item in markers] == names
    outer, inner, across, mark, left_open = markers
    assert mark.start == mark.end <= inner.end <= outer.end <= across.end <= left_open.start
    assert left_open.end >= left_open.start


@one_runtime
def test_a_roctx_without_a_callback_is_traced_and_still_gets_its_calls(live, tmp_path):
    # Like rocprofiler-sdk's, this library has only the functions that programs call.
    (tmp_path / "roctx.c").write_text("""
        #include <stdio.h>
        static int depth;
        int roctxRangePushA(const char *name) { return 1000 + depth++; }
        int roctxRangePop(void) { return --depth; }
        void roctxMarkA(const char *name) { printf("%s at %d\\n", name, depth); }""")
    (tmp_path / "main.c").write_text("""
        int roctxRangePushA(const char *), roctxRangePop(void);
        void roctxMarkA(const char *);
        int main() {
            for (int i = 0; i < 300; i++) if (roctxRangePushA("deep") != 1000 + i) return 1;
            roctxMarkA("bottom");
            while (roctxRangePop());
            roctxMarkA("top");
        }""")
    library = tmp_path / "librocprofiler-sdk-roctx.so.1"
    for arguments in ["-shared", "-fPIC", "roctx.c", "-o", library], ["main.c", library]:
        subprocess.run(["cc", *arguments], cwd=tmp_path, check=True)
    done = live([tmp_path / "a.out"])
    assert done.stdout == "bottom at 300\ntop at 0\n"
    [bottom], [top], ranges = (done.named(name, "roctx") for name in ("bottom", "top", "deep"))
    assert len(ranges) == 300
    assert all(item.start <= bottom.start <= item.end <= top.start for item in ranges)


@one_runtime
@ROCTX
def test_the_program_pauses_and_resumes_tracing(live, library):
    if live.rig.untraced("markers", library, "pause").returncode == ABSENT:
        pytest.skip(f"{library} is absent from this runtime, or has no roctxProfilerPause")
    marks = tally(live(f"markers {library} pause").trace).of("roctx")
    assert [name in marks for name in ("before", "paused", "after")] == [True, False, True]
