"""`--source sdk` with the real rocprofiler-sdk, held against rocprofv3 and the device's log."""

import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness import reference
from harness.attach import running
from harness.command import binary, environment
from harness.live import ask
from harness.rig import ROCM, need_null_gpu, one_runtime
from harness.sdk import HAS_SDK, needs_sdk

pytestmark = one_runtime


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

    assert Counter(call.name for call in ours.of("hip")) == their_names("hip")
    assert len(ours.of("scratch")) == their_names("scratch").total()
    # rocprofv3 lists the kernels with which HIP copies among the program's own.
    kernels = {name: n for name, n in their_names("kernel").items() if "__amd_rocclr" not in name}
    assert Counter(kernel.full_name for kernel in ours.of("kernel")) == kernels != {}

    def launches(arrows):
        return Counter(call.name for call, _ in arrows)

    assert launches(ours.arrows) == launches(theirs.arrows)
    device = live.rig.device()
    for kernel in ours.of("kernel"):
        assert any(
            abs(ran.start - kernel.start) <= 100 and abs(ran.end - kernel.end) <= 100
            for ran in device.dispatches
        )
        assert kernel.arguments["sgpr_count"] > 0


@needs_sdk
@pytest.mark.parametrize("source", ["sdk", "runtime"])
def test_another_tool_of_the_sdk_runs_beside_us(live, source):
    env = {"ROCP_TOOL_LIBRARIES": str(live.rig.path("libminimal.so"))}
    done = live.of(source)("launch_loop 500", env=env)
    assert re.search(r"counted \d{3,} calls and 501 kernels", done.stdout)
    assert len(done.timeline.arrows) == len(done.named("empty_kernel", "kernel")) == 501
    assert done.timeline.facts("rocspan_source") == [source]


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
    done = live.of("auto")("collectives", "--rccl-trace", "--hip-runtime-trace", "--kernel-trace")
    calls = done.timeline.of("rccl")
    around = [
        next(it.name for it in calls if it.start <= launch.start and launch.end <= it.end)
        for launch, kernel in done.timeline.arrows
        if kernel.name == "ncclDevKernel_Generic"
    ]
    assert sorted(around) == ["ncclAllReduce"] * 3 + ["ncclGroupEnd"]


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
            assert (
                len(done.timeline.arrows) == len(done.named("timed_kernel", "kernel")) == launches
            )


def test_an_attachment_cannot_get_rccl_calls_from_the_runtime_source(live):
    with running(live, "dormant", "on_demand") as target:
        ask(target.process, 1)
        done = target.attach("--rccl-trace", "--kernel-trace", "--duration", "10ms", status=1)
    assert "--dormant --source sdk" in done.stderr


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
@pytest.mark.parametrize("options", [["--source", "sdk"], ["--rccl-trace"], ["--pmc", "SQ_WAVES"]])
def test_runtimes_that_the_sdk_cannot_trace_are_refused(live, options):
    done = live.of(None)("launch_loop 1", *options, status=1)
    assert "not linked with rocprofiler-register" in done.stderr
    assert done.stdout == ""
    assert not live.trace.exists()


def test_the_runtime_source_refuses_what_it_cannot_give(live):
    done = live.of("runtime")("launch_loop 1", "--rccl-trace", status=1)
    assert "--source sdk" in done.stderr
    assert done.stdout == ""
