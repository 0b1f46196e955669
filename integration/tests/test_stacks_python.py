"""`--stacks python`, held to Python's own view of each stack."""

import pytest

from harness import stacks
from harness.compiler import compiled
from harness.stacks import CUT, MAX_FRAMES, SOURCES, VERSIONS, Frame, cpython, loadable_runtime

SITUATIONS = SOURCES / "situations.py"
each_version = pytest.mark.parametrize("version", VERSIONS)


def traced(live, version, situations, *options, env=None):
    helper = (SOURCES / "helper.c").read_text()
    compiled(live.folder / "libhelper.so", helper, "-shared", "-fPIC", "-pthread")
    program = [cpython(version), SITUATIONS, *situations.split()]
    env = {**stacks.launcher_env(live.rig), **(env or {})}
    return live(program, "--stacks", "python", *options, env=env)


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
    done.assert_whole()
