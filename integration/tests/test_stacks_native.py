"""`--stacks native`. Each kernel of `lines` has the number of its own line as its width."""

import shutil
import subprocess

import pytest

from harness import stacks
from harness.compiler import compiled
from harness.live import ask, hear
from harness.places import installed
from harness.rig import SOURCES, one_runtime
from harness.stacks import CUT, MAX_FRAMES, loadable_runtime

LINES = SOURCES / "workloads/lines.hip"
STUB = "__device_stub__"


def own(stack):
    return [it for it in stack if it.file == str(LINES) and STUB not in it.function]


def kernels(trace):
    return [it for it in stacks.operations(trace) if it.category == "kernel"]


def assert_on_their_lines(trace):
    found = kernels(trace)
    assert len(found) == 7
    assert [own(it.stack)[-1].line for it in found] == [it.grid_x for it in found]


def test_each_kernel_is_on_its_line(live, rocspan):
    done = live("lines", "--stacks", "native")
    done.assert_whole()
    assert_on_their_lines(done.trace)
    inlined, template, *_, deep, on_a_thread = kernels(done.trace)
    names = ["main", "solver::step<float>", "solver::inlined"]
    assert [it.function for it in own(inlined.stack)] == names
    assert [it.function for it in own(template.stack)] == names[:2]
    assert (deep.stack[0].function, len(deep.stack)) == (CUT, MAX_FRAMES + 1)
    assert "main" not in [it.function for it in on_a_thread.stack]

    binaries = {it.binary for work in stacks.operations(done.trace) for it in work.stack}
    # HIP's function jumps to the SDK's, where that is in use.
    assert any("libamdhip64" in str(it) or "rocprofiler-sdk" in str(it) for it in binaries)
    assert not any("librocspan" in str(it) for it in binaries)

    text = LINES.read_text().splitlines()
    rows = rocspan.summary(done.trace)["source_lines"]
    assert {it["file"] for it in rows} == {str(LINES)}
    [fill] = [it for it in rows if it["copies"]]
    assert "hipMemset(" in text[fill["line"] - 1]
    widths = [it.grid_x for it in kernels(done.trace)]
    expected = {width: widths.count(width) for width in widths}
    assert {it["line"]: it["kernels"] for it in rows if it["kernels"]} == expected


@one_runtime
def test_the_frames_are_those_that_addr2line_gives(live):
    program = live.rig.path("lines")
    stack = kernels(live("lines", "--stacks", "native").trace)[0].stack
    ours = [it for it in stack if it.binary == str(program.resolve()) and it.line]
    offsets = dict.fromkeys(hex(it.offset) for it in reversed(ours))
    addr2line = installed("clang/bin/llvm-addr2line")
    said = subprocess.check_output([addr2line, "-i", "-e", program, *offsets], text=True)
    assert len(ours) > len(offsets)
    assert [f"{it.file}:{it.line}" for it in reversed(ours)] == [
        line.split(" (")[0] for line in said.splitlines()
    ]


def copy_of_lines(live, *changes):
    program = shutil.copy(live.rig.path("lines"), live.folder / "a program")
    for change in changes:
        subprocess.run(["objcopy", *change], cwd=live.folder, check=True)
    return program


SEPARATE = (
    ["--only-keep-debug", "a program", "symbols"],
    ["--strip-all", "--add-gnu-debuglink=symbols", "a program"],
)


@one_runtime
@pytest.mark.parametrize(
    "changes",
    [*([[f"--compress-debug-sections={it}", "a program"]] for it in ("zlib", "zstd")), SEPARATE],
    ids=["zlib", "zstd", "separate"],
)
def test_debug_information_may_be_packed_or_separate(live, changes):
    copy_of_lines(live, *changes)
    assert_on_their_lines(live(["./a program"], "--stacks", "native").trace)


@one_runtime
def test_without_debug_information_frames_have_names_or_addresses(live, rocspan):
    for change, name in [("--strip-debug", "solver::step<float>"), ("--strip-all", "a program+0x")]:
        done = live([copy_of_lines(live, [change, "a program"])], "--stacks", "native")
        frames = [it for it in kernels(done.trace)[0].stack if it.binary.endswith("a program")]
        assert frames[-1].function.startswith(name) and not any(it.line for it in frames)
        summary = rocspan.summary(done.trace)
        assert not summary["source_lines"]
        assert summary["without_source_line"]["no_own_frame"]["kernels"] == 7


@one_runtime
@pytest.mark.parametrize("rebuilt", [False, True])
def test_a_process_may_have_ended_before_its_frames_are_read(live, rebuilt):
    program = copy_of_lines(live)
    script = 'echo ready; read go; "$0"; echo ended'
    with live.started(live.command(["sh", "-c", script, program], ["--stacks", "native"])) as run:
        assert hear(run) == "ready"
        with stacks.stopped(run):
            assert ask(run, "") == "ended"
            if rebuilt:
                shutil.copy(live.rig.path("launch_loop"), program)
        done = live.finish(run)
    if rebuilt:
        assert 'a program" have no names: its file has changed' in done.stderr
        frames = [it for it in kernels(done.trace)[0].stack if it.binary == str(program)]
        assert frames and all(it.function.startswith("a program+0x") for it in frames)
    else:
        assert_on_their_lines(done.trace)


PLUGIN = """
#line {line} "/plugin.c"
int call(int (*launch)()) {{ return launch() + 1; }}
"""
HOST = """
import _ctypes, ctypes, launcher, sys

@ctypes.CFUNCTYPE(ctypes.c_int)
def launch():
    return launcher.hip.hipModuleLaunchKernel(*launcher.arguments(next(launcher.numbers)))

launch()
for path in sys.argv[1:]:
    library = ctypes.CDLL(path)
    print(ctypes.cast(library.call, ctypes.c_void_p).value)
    library.call(launch)
    _ctypes.dlclose(library._handle)
launcher.wait()
"""


@loadable_runtime
def test_a_library_may_take_the_place_of_one_that_was_closed(live):
    lines = [10, 20, 30, 40]
    flags = ["-g", "-shared", "-fPIC"]
    paths = [compiled(live.folder / f"{n}.so", PLUGIN.format(line=n), *flags) for n in lines]
    program = [stacks.cpython("3.12"), "-c", HOST, *paths]
    done = live(program, "--stacks", "native", env=stacks.launcher_env(live.rig))
    assert len(set(done.stdout.split())) < len(lines)
    found = [frame for it in kernels(done.trace) for frame in it.stack if frame.function == "call"]
    assert [(it.line, it.binary) for it in found] == list(zip(lines, map(str, paths), strict=True))


@loadable_runtime
def test_a_child_that_is_forked_during_launches_can_open_a_library(live):
    stacks.build_helper(live.folder)
    program = [stacks.cpython("3.11"), stacks.SOURCES / "situations.py", "forks_meanwhile"]
    env = {**stacks.launcher_env(live.rig), "NULLGPU_KERNEL_NS": "0"}
    done = live(program, "--stacks", "native", env=env)
    assert done.stdout.split() == ["0"] * 50
