"""`--stacks python`, held to Python's own view of each stack."""

import zlib
from contextlib import suppress

import pytest

from harness import apps, attach, stacks
from harness.compiler import compiled
from harness.live import ask, hear
from harness.rig import one_runtime
from harness.stacks import CUT, MAX_FRAMES, SOURCES, VERSIONS, Frame, cpython, loadable_runtime
from harness.waiting import wait_until

SITUATIONS = SOURCES / "situations.py"
each_version = pytest.mark.parametrize("version", VERSIONS)


def traced(live, version, situations, **env):
    stacks.build_helper(live.folder)
    program = [cpython(version), SITUATIONS, *situations.split()]
    return live(program, "--stacks", "python", env={**stacks.launcher_env(live.rig), **env})


def limited(stack):
    return [Frame(CUT), *stack[-MAX_FRAMES:]] if len(stack) > MAX_FRAMES else stack


@loadable_runtime
@each_version
def test_each_kernel_has_the_stack_that_python_sees(live, version):
    situations = "forked calls generators names generated_code threads with_the_gil"
    done = traced(live, version, f"{situations} under_a_debugger without_python deep at_exit")
    seen = stacks.seen_by_python(done.stdout)
    assert len(seen) > 350 and {MAX_FRAMES, MAX_FRAMES + 1, 0} <= set(map(len, seen.values()))
    assert stacks.recorded(done.trace) == {number: limited(it) for number, it in seen.items()}
    assert "stack" not in done.stderr.replace(str(live.folder), "")
    done.assert_whole()


@loadable_runtime
@each_version
def test_a_thread_may_launch_while_its_interpreter_ends(live, version):
    # Freed memory is overwritten, so that a read of it would crash.
    done = traced(live, version, "through_shutdown", PYTHONMALLOC="malloc_debug")
    found = [it.stack for it in stacks.operations(done.trace) if it.name == "timed_kernel"]
    assert found[0][-1].function.endswith("<lambda>") and found[-1] == []
    assert all(stack in (found[0], []) for stack in found)


@loadable_runtime
def test_a_library_that_is_opened_late_and_privately_is_found(live):
    """The program launches, opens libpython, and then runs two interpreters in turn."""
    source = (SOURCES / "embedding.c").read_text()
    program = compiled(live.folder / "embedding", source, "-ldl")
    home = cpython("3.12").parents[1]
    env = {**stacks.launcher_env(live.rig), "PYTHONHOME": str(home)}
    done = live([program, home / "lib/libpython3.12.so.1.0"], "--stacks", "python", env=env)
    assert stacks.recorded(done.trace) == {
        1: [],
        2: [],
        3: [Frame("<module>", "<string>", 4), Frame("first", "<string>", 3)],
        4: [],
        5: [Frame("<module>", "<string>", 4), Frame("again", "<string>", 3)],
    }
    assert "its process had loaded no Python" in done.stderr


@loadable_runtime
def test_a_free_threaded_build_is_left_alone(live):
    done = traced(live, "3.14t", "generators")
    assert stacks.recorded(done.trace) == {key: [] for key in stacks.seen_by_python(done.stdout)}
    assert "the stacks of a free-threaded build of Python 3.14." in done.stderr
    done.assert_whole()


@one_runtime
@pytest.mark.parametrize(
    ("version", "more", "said"),
    [
        ("3.15.0", "", "Python 3.15.0"),
        ("3.14.0b2", "", "Python 3.14.0b2"),
        ("3.12.3", "void _Py_NegativeRefcount() {}", "a debug build of Python 3.12.3"),
        ("3.11.9", "void PyPy_GetVersion() {}", "PyPy"),
        ("3.12.3", "", "an unusual build of Python 3.12.3"),
    ],
)
def test_an_unknown_interpreter_is_named_and_left_alone(live, version, more, said):
    source = f"""{more}
        char PyCode_Type[512], PyType_Type[512];
        const char *Py_GetVersion() {{ return "{version} (main)"; }}
        void PyGILState_GetThisThreadState() {{ __builtin_trap(); }}
        void _Py_IsFinalizing() {{ __builtin_trap(); }}"""
    library = compiled(live.folder / "libother.so", source, "-shared", "-fPIC")
    preload = f"{live.rig.env().get('LD_PRELOAD', '')} {library}"
    done = live("launch_loop 3", "--stacks", "python", env={"LD_PRELOAD": preload})
    assert f"the stacks of {said} are not read" in done.stderr
    assert [it.stack for it in stacks.operations(done.trace)] == [[]] * 4


@loadable_runtime
@pytest.mark.parametrize("way", attach.WAYS)
def test_each_attachment_is_sent_the_stacks_again(live, way):
    program = [cpython("3.13"), SITUATIONS, "on_request"]
    with attach.running(live, way, program, stacks.launcher_env(live.rig)) as target:
        assert hear(target.process) == "ready"
        for options in (["--stacks", "python"], [], ["--stacks", "python"]):
            with target.attached(*options) as attachment:
                seen = stacks.seen_by_python(ask(target.process, 0))
                trace = attachment.detach().trace
            assert stacks.recorded(trace) == (seen if options else {key: [] for key in seen})


@pytest.mark.slow
@loadable_runtime
def test_stacks_stay_right_when_there_are_more_than_the_tables_hold(live):
    done = traced(live, "3.11", "many_stacks")
    seen = stacks.seen_by_python(done.stdout)
    assert len(seen) == 30 and stacks.recorded(done.trace) == seen


@loadable_runtime
def test_a_stack_that_found_the_ring_full_is_sent_later(live):
    program = [cpython("3.14"), SITUATIONS, "on_request"]
    command = live.command(program, ["--stacks", "python", "--ring-size", 1])
    with live.started(command, env=stacks.launcher_env(live.rig)) as process:
        assert hear(process) == "ready"
        with stacks.stopped(process):
            [(first, stack)] = stacks.seen_by_python(ask(process, 20_000)).items()

        def is_recorded():
            ask(process, 0)
            with suppress(IndexError, zlib.error):  # it is being written
                return stack in stacks.recorded(live.trace).values()

        wait_until("the same stack is in the file", is_recorded)
        done = live.finish(process)
    found = stacks.recorded(done.trace)
    assert done.status == 0 and "ring full" in done.stderr and not found.get(first)
    assert all(it in (stack, []) for it in found.values())


def lines_of(rocspan, trace):
    summary = rocspan.summary(trace)
    assert not any(it["gpu_ns"] for it in summary["without_source_line"].values())
    return {(it["file"], it["line"], it["function"]): it for it in summary["source_lines"]}


@pytest.mark.apps
@apps.on_hip7
def test_cupy_has_each_kernel_on_its_line(live, rocspan):
    script, steps = apps.SOURCES / "cupy_steps.py", 3
    done = apps.python(script, steps).traced(live, "--stacks", "python")
    first, second = (
        stacks.line_with(script, "cupy.exp("),
        stacks.line_with(script, "return raised /"),
    )
    total, upload = stacks.line_with(script, ".get()"), stacks.line_with(script, "cupy.asarray(")
    found = {
        key: (it["kernels"], it["copies"]) for key, it in lines_of(rocspan, done.trace).items()
    }
    # A replayed kernel has the line of its capture.
    assert found == {
        (str(script), upload, "main"): (0, steps),
        (str(script), first, "softmax"): (3 * 2 * steps, 0),
        (str(script), second, "softmax"): (2 * 2 * steps, 0),
        (str(script), total, "main"): (steps, steps),
    }
    lines = {}
    for kernel in (it for it in stacks.operations(done.trace) if it.category == "kernel"):
        own = [frame.line for frame in kernel.stack if frame.file == str(script)]
        lines.setdefault(kernel.name.split("__")[0], set()).add(own[-1])
    assert lines == {
        **{f"cupy_{name}": {first} for name in ("max", "subtract", "exp")},
        "cupy_sum": {second, total},
        "cupy_true_divide": {second},
    }


@pytest.mark.apps
@apps.on_hip7
def test_triton_has_each_kernel_on_its_line(live, rocspan):
    script = apps.SOURCES / "triton_matmul.py"
    done = apps.python(script, 2).traced(live, "--stacks", "python")
    [(line, row)] = lines_of(rocspan, done.trace).items()
    assert (line, row["kernels"]) == ((str(script), stacks.line_with(script, "matmul["), "main"), 4)
    for kernel in stacks.operations(done.trace):
        assert "/site-packages/triton/" in kernel.stack[-1].file
