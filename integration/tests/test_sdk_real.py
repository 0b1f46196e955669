"""Both sources with the real rocprofiler-sdk, held against rocprofv3 and the device's log."""

import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from harness import reference
from harness.attach import running
from harness.command import binary, environment
from harness.live import ask
from harness.live_kernels import assert_as_run, in_timeline
from harness.rig import ROCM, need_null_gpu, one_runtime
from harness.sdk import HAS_SDK, needs_sdk

pytestmark = one_runtime
NAMES_ASKED_FOR = 2048


def by_rocprofv3(live, program):
    folder = live.folder / "theirs"
    command = [Path(ROCM, "bin/rocprofv3"), "--runtime-trace", "-f", "csv", "-d", folder, "--"]
    env = environment(live.rig.env(extra={"NULLGPU_LOG": ""}))
    subprocess.run([*command, *live.program(program)], env=env, check=True, capture_output=True)
    return reference.read(folder)


@needs_sdk
@pytest.mark.parametrize("program", ["streams", "graph", "scratch"])
def test_the_same_records_as_rocprofv3_and_the_device(live, program):
    done, theirs = live.of("sdk")(program), by_rocprofv3(live, program)
    done.assert_whole()
    ours = done.timeline
    assert ours.facts("rocspan_source") == ["sdk"]

    def their_names(category):
        return Counter(event.name for event in theirs.events if event.category == category)

    # HIP may itself wait for the device after `main`, when rocprofv3 has stopped.
    *calls, last = (call.name for call in sorted(ours.of("hip"), key=lambda call: call.start))
    at_exit = [] if last == "hipDeviceSynchronize" else [last]
    assert their_names("hip") in (Counter([*calls, last]), Counter(calls + at_exit))
    assert len(ours.of("scratch")) == their_names("scratch").total()
    # rocprofv3 lists the kernels with which HIP copies among the program's own.
    kernels = {name: n for name, n in their_names("kernel").items() if "__amd_rocclr" not in name}
    assert Counter(kernel.full_name for kernel in ours.of("kernel")) == kernels != {}

    def launches(flows):
        return Counter(call.name for call, _ in flows)

    assert launches(ours.flows) == launches(theirs.flows)
    device = live.rig.device()
    for kernel in ours.of("kernel"):
        assert any(
            abs(ran.start - kernel.start) <= 100 and abs(ran.end - kernel.end) <= 100
            for ran in device.dispatches
        )
        assert kernel.arguments["sgpr_count"] > 0


def another_tool(live, variable="ROCP_TOOL_LIBRARIES"):
    """In `LD_PRELOAD` it is found by its symbol, as PyTorch's is."""
    libraries = [live.rig.env().get(variable), str(live.rig.path("libminimal.so"))]
    return {variable: ":".join(filter(None, libraries))}


def counted_by_it(done):
    return tuple(map(int, re.search(r"(\d+) calls and (\d+) kernels", done.stdout).groups()))


def assert_as_on_the_device(live, done, source="auto"):
    done.assert_whole()
    assert set(done.timeline.facts("rocspan_source")) == {source.replace("auto", "runtime")}
    device = live.rig.device()
    assert_as_run(in_timeline(done.timeline), device.kernels)
    pieces = device.copy_times + [(it.start, it.end) for it in device.dispatches]
    for copy in done.timeline.of("copy"):
        if source == "sdk":
            # The SDK moves a copy that starts before its call has returned.
            assert any(end - start <= copy.end - copy.start + 200 for start, end in pieces)
        else:
            assert any(copy.start - 100 <= start and end <= copy.end + 100 for start, end in pieces)


@needs_sdk
@pytest.mark.parametrize("source", ["sdk", "auto"])
@pytest.mark.parametrize("variable", ["ROCP_TOOL_LIBRARIES", "LD_PRELOAD"])
def test_another_tool_of_the_sdk_runs_beside_us(live, source, variable):
    done = live.of(source)("streams", env=another_tool(live, variable))
    assert_as_on_the_device(live, done, source)
    assert done.timeline.of("copy")
    calls, kernels = counted_by_it(done)
    assert kernels == len(live.rig.device().dispatches)
    # The `runtime` source asks HIP for the names of its functions.
    assert calls - len(done.timeline.of("hip")) == (0 if source == "sdk" else NAMES_ASKED_FOR)


@needs_sdk
def test_rocprofv3_runs_beside_us(live):
    theirs = [Path(ROCM, "bin/rocprofv3"), "--runtime-trace", "-f", "csv", "-d", "theirs", "--"]
    done = live.of("auto")([*theirs, *live.program("training 3")])
    assert_as_on_the_device(live, done)
    events = reference.read(live.folder / "theirs").events
    assert sum("timed_kernel" in it.name for it in events) == len(live.rig.device().kernels)
    assert sum(it.name == "hipLaunchKernel" for it in events) == len(live.rig.device().kernels)


@needs_sdk
def test_another_tool_beside_a_hip_that_is_loaded_later(live):
    script = (
        "import ctypes as c, sys; c.CDLL(sys.argv[1], c.RTLD_GLOBAL); c.CDLL(sys.argv[2]).run()"
    )
    libraries = map(live.rig.path, ["libminimal.so", "private/libmodule.so"])
    done = live.of("auto")([sys.executable, "-c", script, *libraries])
    assert_as_on_the_device(live, done)
    assert counted_by_it(done) == (
        len(done.timeline.of("hip")) + NAMES_ASKED_FOR,
        len(live.rig.device().dispatches),
    )


@needs_sdk
@pytest.mark.parametrize("traces", ["never", "always"])
def test_a_tool_that_registers_itself_once_hip_is_loaded_as_pytorchs_does(live, traces):
    script = """import ctypes as c, sys
hip, tool = c.CDLL(sys.argv[1]), c.CDLL(sys.argv[2])
assert tool.rocprofiler_force_configure(tool.rocprofiler_configure) == 0
c.CDLL(sys.argv[3]).run()"""
    libraries = ["private/libamdhip64.so.*", "libminimal.so", "private/libmodule.so"]
    paths = [next(live.rig.path("").glob(name)) for name in libraries]
    done = live.of("auto")([sys.executable, "-c", script, *paths], env={"TOOL_TRACES": traces})
    assert_as_on_the_device(live, done)
    all_of_it = len(done.timeline.of("hip")) + NAMES_ASKED_FOR, len(live.rig.device().dispatches)
    assert counted_by_it(done) == (all_of_it if traces == "always" else (0, 0))


@needs_sdk
def test_the_call_that_hands_hips_table_over_is_traced(live):
    script = "import ctypes, sys; assert ctypes.CDLL(sys.argv[1]).hipInit(0) == 0"
    done = live.of("auto")([sys.executable, "-c", script, Path(ROCM, "lib/libamdhip64.so")])
    assert [call.name for call in done.timeline.of("hip")] == ["hipInit"]


@needs_sdk
def test_a_tool_that_comes_after_hip_is_hooked(live):
    opener, tool = live.folder / "libopener.so", live.rig.path("libminimal.so")
    source = f"""#include <dlfcn.h>
    __attribute__((constructor)) static void start()
    {{ dlopen("{tool}", RTLD_NOW | RTLD_GLOBAL); }}"""
    build = ["gcc", "-x", "c", "-", "-shared", "-fPIC", "-o", opener]
    subprocess.run(build, input=source, text=True, check=True)
    env = {"LD_PRELOAD": f"{live.rig.env().get('LD_PRELOAD', '')} {opener}"}
    done = live.of("auto")("shared_streams 8 4 32", env=env)
    assert_as_on_the_device(live, done)
    calls, kernels = counted_by_it(done)
    assert kernels == len(live.rig.device().dispatches)
    assert calls >= len(done.timeline.of("hip"))


@needs_sdk
@pytest.mark.parametrize("source", ["sdk", "auto"])
def test_a_worker_that_is_forked_before_hip_starts_keeps_its_kernels(live, source):
    done = live.of(source)("workers", env=another_tool(live), stdin="\n")
    assert len({kernel.pid for kernel in live.rig.device().kernels}) == 2
    assert_as_run(in_timeline(done.timeline), live.rig.device().kernels)


@needs_sdk
def test_a_probe_that_is_only_preloaded_wakes_beside_another_tool(live):
    probe = subprocess.check_output([binary(), "probe"], env=environment({}), text=True).strip()
    env = another_tool(live, "LD_PRELOAD")
    env["LD_PRELOAD"] += f":{probe}"
    with running(live, "as given", "on_demand", env) as target:
        ask(target.process, 0)
        with target.attached() as attachment:
            ask(target.process, 5)
            done = attachment.detach()
    assert "ptrace" not in done.stderr
    assert_as_on_the_device(live, done)


@pytest.mark.parametrize(("source", "is_tool"), [("auto", False), ("sdk", True)])
def test_the_probe_is_a_tool_of_the_sdk_only_on_request_whatever_the_hip(live, source, is_tool):
    libraries = live.folder / "venv/lib/python3.12/site-packages/_rocm_sdk_core/lib"
    libraries.mkdir(parents=True)
    for name in "libamdhip64.so.8", "librocprofiler-sdk.so.1":
        (libraries / name).touch()
    (live.folder / "venv/bin").mkdir()
    python = shutil.copy("/bin/sh", live.folder / "venv/bin/python")
    done = live.of(source)([python, "-c", "echo $ROCP_TOOL_LIBRARIES"])
    assert ("librocspan" in done.stdout) == is_tool


@needs_sdk
def test_work_keeps_the_stack_of_its_launch(live, rocspan):
    def lines(source):
        done = live.of(source)("lines", "--stacks", "native")
        done.assert_whole()
        found = rocspan.summary(done.trace)["source_lines"]
        return sorted((it["function"], it["line"], it["kernels"]) for it in found)

    assert lines("sdk") == lines("runtime") != []


@needs_sdk
def test_a_code_object_from_memory_is_saved_byte_for_byte(live):
    original = live.rig.path("gfx942.hsaco")
    done = live.of("auto")([live.rig.path("from_memory"), original], "--save-code-objects")
    saved = list((live.folder / "rocspan-files").iterdir())
    [copy] = [file for file in saved if file.read_bytes() == original.read_bytes()]
    assert re.fullmatch(r"\d+_gfx942_code_object_id_\d+\.out", copy.name)
    assert {file.stat().st_mode & 0o777 for file in saved} == {0o600}
    assert {it.name for it in done.timeline.of("file")} == {file.name for file in saved}


@needs_sdk
def test_a_code_object_in_the_programs_file_is_saved(live):
    live.of("auto")("launch_loop 1", "--save-code-objects")
    program = live.rig.path("launch_loop").read_bytes()
    saved = [file.read_bytes() for file in (live.folder / "rocspan-files").iterdir()]
    [own] = [code for code in saved if b"empty_kernel" in code]
    assert own.startswith(b"\x7fELF")
    assert own in program


@needs_sdk
def test_rccl_calls_hold_the_launches_of_their_kernels(live):
    done = live.of("sdk")("collectives", "--rccl-trace", "--hip-runtime-trace", "--kernel-trace")
    calls = done.timeline.of("rccl")
    around = [
        next(it.name for it in calls if it.start <= launch.start and launch.end <= it.end)
        for launch, kernel in done.timeline.flows
        if kernel.name == "ncclDevKernel_Generic"
    ]
    assert sorted(around) == ["ncclAllReduce"] * 3 + ["ncclGroupEnd"]


@needs_sdk
@pytest.mark.parametrize("options", [[], ["--rccl-trace", "--kernel-trace"]])
def test_a_call_of_rccl_that_both_the_probe_and_the_sdk_see_is_recorded_once(live, options):
    script = """import ctypes as c, sys
class Id(c.Structure): _fields_ = [("words", c.c_uint64 * 16)]
rccl, comm = c.CDLL(sys.argv[1]), c.c_void_p()
assert rccl.ncclCommInitRank(c.byref(comm), 2, Id(), 1) == 0
for count in 10, 20:
    assert rccl.ncclAllReduce(None, None, c.c_size_t(count), 7, 0, comm, None) == 0
assert rccl.hipDeviceSynchronize() == 0"""
    program = [sys.executable, "-c", script, live.rig.path("librccl-table.so")]
    done = live.of("sdk")(program, *options)
    done.assert_whole()
    assert done.timeline.facts("rocspan_source") == ["sdk"]
    calls = [call.name for call in done.timeline.of("rccl")]
    assert calls == ["ncclCommInitRank", "ncclAllReduce", "ncclAllReduce"]
    launcher = "ncclAllReduce" if options else "hipLaunchKernel"
    assert [
        (call.name, kernel.arguments["bytes"], kernel.arguments["sequence"])
        for call, kernel in done.timeline.flows
    ] == [(launcher, 40, 1), (launcher, 80, 2)]


@needs_sdk
@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--pmc", "SQ_WAVES", "NO_SUCH"], "has no counter NO_SUCH"),
        (["--pc-sampling-method", "host_trap"], "no PC sampling"),
    ],
)
def test_what_the_gpu_lacks_is_refused_before_the_program_starts(live, options, reason):
    need_null_gpu("neither counters nor PC sampling")
    live.trace.write_text("an earlier trace")
    done = live.of("auto")("launch_loop 1", *options, status=1)
    assert reason in done.stderr
    assert (done.stdout, live.trace.read_text()) == ("", "an earlier trace")


@needs_sdk
def test_two_attachments_to_a_dormant_tool_of_the_sdk(live):
    dormant = [binary(), "run", "--dormant", "--source", "sdk", "--", *live.program("on_demand")]
    with running(live, "as given", dormant) as target:
        ask(target.process, 3)
        for launches in (5, 7):
            with target.attached("--runtime-trace", "--rccl-trace") as attachment:
                ask(target.process, launches)
                done = attachment.detach()
            ask(target.process, 2)
            done.assert_whole()
            assert done.timeline.facts("rocspan_source") == ["sdk"]
            assert len(done.timeline.flows) == len(done.named("timed_kernel", "kernel")) == launches
        with target.attached("--graph-trace", "graph") as attachment:
            assert "--graph-trace graph has no effect" in attachment.detach().stderr


@needs_sdk
def test_a_program_whose_own_rocm_has_no_sdk_is_not_aborted(live):
    private = live.folder / "private"
    private.mkdir()
    register = shutil.copy(Path(ROCM, "lib/librocprofiler-register.so.0"), private)
    script = f'LD_PRELOAD="$LD_PRELOAD:{register}" exec "$0" 10'
    done = live.of("sdk")(
        ["sh", "-c", script, live.rig.path("launch_loop")], env={"ROCM_PATH": ROCM}
    )
    assert "has no rocprofiler-sdk" in done.stderr
    assert len(done.named("empty_kernel", "kernel")) == 11


@pytest.mark.skipif(HAS_SDK, reason="these runtimes are linked with rocprofiler-register")
@pytest.mark.parametrize("options", [["--source", "sdk"], ["--pmc", "SQ_WAVES"]])
def test_runtimes_that_the_sdk_cannot_trace_are_refused(live, options):
    done = live.of(None)("launch_loop 1", *options, status=1)
    assert "not linked with rocprofiler-register" in done.stderr
    assert done.stdout == ""
    assert not live.trace.exists()


def test_the_runtime_source_refuses_what_it_cannot_give(live):
    done = live.of("runtime")("launch_loop 1", "--save-code-objects", status=1)
    assert "--source sdk" in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize("options", [["--source", "sdk"], ["--pmc", "SQ_WAVES"]])
def test_the_sdk_source_refuses_to_time_only_whole_graphs(live, options):
    done = live.of(None)("graph", "--graph-trace", "graph", *options, status=1)
    assert "--graph-trace graph needs the `runtime` source" in done.stderr
    assert done.stdout == ""
    assert not live.trace.exists()
