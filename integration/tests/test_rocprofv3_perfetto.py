"""Perfetto files with rocprofv3's names: ours under `-f pftrace`, and its own as inputs."""

from collections import Counter

import pytest

from harness import reference, timeline
from harness.command import binary
from harness.corpus import cases
from harness.exactness import assert_exact, mistimed
from harness.live_kernels import assert_as_run, in_timeline
from harness.packets import decompressed
from harness.places import EXAMPLE
from harness.rig import one_runtime
from harness.samples import picture, sample
from harness.synthetic import Run

THEIRS = {"hip_api": "hip", "hsa_api": "hsa", "kernel_dispatch": "kernel", "memory_copy": "copy"}
MANGLED = "_ZN4demo5scaleIfEEvPT_"


def write(rocspan, source, *options):
    rocspan("export", source, "-d", "out", "-o", "app", "-f", "pftrace", *options)
    return rocspan.folder / "out/app_results.pftrace"


def small(folder):
    run = Run()
    run.range(1, 100, 900, "step")
    run.call(2, 200, 300)
    run.kernel(2, 400, 500, MANGLED, gpu=1, stream=5)
    run.call(3, 510, 520, "hipMemcpyAsync")
    run.copy(3, 600, 700, gpu=1, stream=5)
    return run.write(folder)


def test_slices_have_rocprofv3s_names(rocspan, tmp_path):
    found = timeline.load(write(rocspan, small(tmp_path / "in")), arguments=True)
    assert not found.import_errors and len(found.flows) == 2
    expected = {
        ("marker_api", "step"): "begin_ns=100 end_ns=900 delta_ns=800 tid=100 kind=32 operation=1",
        ("hip_api", "hipLaunchKernel"): "delta_ns=100 tid=100 kind=21 corr_id=2 ancestor_id=1",
        ("kernel_dispatch", "void demo::scale<float>(float*) [clone .kd]"): """begin_ns=400 kind=11
            agent=Agent-2 agent_type=GPU corr_id=2 queue=0 tid=100 kernel_id=1 Scratch_Size=0
            LDS_Block_Size=0 VGPR_Count=4 Accum_VGPR_Count=0 SGPR_Count=16 workgroup_size=128
            grid_size=24576 stream_ID=5""",
        ("memory_copy", "MEMORY_COPY_HOST_TO_DEVICE"): """kind=10 operation=2 src_agent=Agent-0
            dst_agent=Agent-2 corr_id=3 stream_ID=5""",
    }
    for (category, name), arguments in expected.items():
        (item,) = (it for it in found.of(category) if it.name == name)
        assert set(arguments.split()) <= {f"{key}={it}" for key, it in item.arguments.items()}
        assert "symbol" not in item.arguments, "TraceLens would take it for the name"
    assert all(item.track.pid == 100 for item in found.slices), "AMD's reader needs a process"


@pytest.mark.parametrize(
    ("option", "name", "agent", "track"),
    [
        ("-T", "scale", "Agent-2", "Stream 5"),
        ("-M", f"{MANGLED}.kd", "Agent-2", "Stream 5"),
        ("--kernel-rename", "step", "Agent-2", "Stream 5"),
        ("-T -A type-relative --group-by-queue", "scale", "GPU-1", "Queue 1"),
    ],
)
def test_rocprofv3s_options_change_what_is_shown(rocspan, tmp_path, option, name, agent, track):
    trace = write(rocspan, small(tmp_path / "in"), *option.split())
    (kernel,) = timeline.load(trace, arguments=True).of("kernel_dispatch")
    assert (kernel.name, kernel.arguments["agent"], kernel.track.path[-1]) == (name, agent, track)
    assert_exact(rocspan.export(trace), tmp_path / "in")


@pytest.mark.parametrize("name", ["example", "rocprofv3.json", "kineto.json", "rocpd.sql"])
def test_it_is_read_back_whole(rocspan, tmp_path, name):
    source = EXAMPLE if name == "example" else sample(name, tmp_path / "in")
    direct = picture(rocspan.export(source))
    again = picture(rocspan.export(write(rocspan, source), name="again.pftrace"))
    assert direct and (direct - again, again - direct) == ({}, {})


def test_only_a_file_of_rocprofv3s_name_has_them(rocspan):
    assert timeline.load(rocspan.export(EXAMPLE, name="app_results.pftrace")).of("kernel")
    assert b"rocspan format 2" in write(rocspan, EXAMPLE).read_bytes(), "0.1.0 must refuse it"


def test_each_piece_has_them(rocspan):
    pieces = list(write(rocspan, EXAMPLE, "--rotate", "10kB").parent.iterdir())
    kernels = sum(len(timeline.load(piece).of("kernel_dispatch")) for piece in pieces)
    assert len(pieces) > 1 and kernels == 36
    assert_exact(rocspan.export(*pieces), EXAMPLE)


@one_runtime
@pytest.mark.parametrize("options", [[], ["--last", "60s"]], ids=["whole", "flight"])
def test_a_live_run(live, rocspan, options):
    run = [binary(), "run", "-o", "app", "-f", "pftrace", *options, "--"]
    with live.started([str(word) for word in (*run, *live.program("training 3"))]) as process:
        assert live.finish(process).status == 0
    trace = live.folder / "app_results.pftrace"
    found = timeline.load(trace, arguments=True)
    for category in ("hip_api", "marker_api", "kernel_dispatch"):
        assert found.of(category)
        for item in found.of(category):
            times = [item.arguments[name] for name in ("begin_ns", "end_ns", "delta_ns")]
            assert times == [item.start, item.end, item.end - item.start]
    ours = timeline.load(rocspan.export(trace), arguments=True)
    assert_as_run(in_timeline(ours), live.rig.device().kernels)


@cases("rocprofv3-csv/*/*.pftrace")
def test_rocprofv3s_own_file_is_read(rocspan, corpus, case):
    theirs = timeline.load(corpus / case, arguments=True)
    ours = timeline.load(rocspan.export(corpus / case), arguments=True)
    expected = Counter(
        (THEIRS[it.category], *map(it.arguments.get, ("begin_ns", "end_ns", "corr_id")))
        for it in theirs.slices
    )
    records = ours.of(*THEIRS.values())
    assert Counter((it.category, it.start, it.end, it.correlation) for it in records) == expected
    assert len(ours.flows) == len(ours.of("kernel", "copy")) > 0
    assert ours.facts("origin") == ["recorded"] and not rocspan.doubts(corpus / case)

    # The tables beside it say where each kernel ran.
    tables = reference.read((corpus / case).parent)
    kernels = [it for it in tables.work if it.category == "kernel"]
    places = ("agent_id", "queue_id")
    assert Counter((it.correlation, it.name, it.agent, it.queue) for it in kernels) == Counter(
        (it.correlation, it.full_name, *map(it.arguments.get, places)) for it in ours.of("kernel")
    )
    assert mistimed(tables.calls, ours.slices) == []


def test_cut_kernels_are_pointed_out_and_the_command_line_stays_behind(rocspan, corpus):
    trace = corpus / "rocprofv3-csv/microllm-r8s4/2659034_results.pftrace"
    done = rocspan("export", trace, "-o", "out.pftrace")
    assert "has cut kernels that overlap" in done.stderr
    assert b"--continuous-slots" in trace.read_bytes()
    assert b"--continuous-slots" not in decompressed(rocspan.folder / "out.pftrace")


def test_what_ours_has_is_what_rocprofv3s_has(rocspan, corpus):
    trace = corpus / "rocprofv3-csv/microllm-r8s4/2659034_results.pftrace"
    theirs, ours = (timeline.load(it, arguments=True) for it in (trace, write(rocspan, trace)))

    def rows(found, category, names):
        return Counter((it.name, *map(it.arguments.get, names)) for it in found.of(category))

    # A call's stream is not recorded, and the SDK's number for a function is not known.
    for category, unlike in {
        "hip_api": {"stream_ID", "operation"},
        "kernel_dispatch": set(),
        "memory_copy": set(),
    }.items():
        names = sorted(theirs.of(category)[0].arguments.keys() - unlike)
        assert rows(ours, category, names) == rows(theirs, category, names), category
