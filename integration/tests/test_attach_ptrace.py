"""Loading the probe through ptrace harms no thread, and only the owner gets in."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness.attach import WAYS, running
from harness.command import binary
from harness.live import ask, hear, tally
from harness.rig import one_runtime
from harness.waiting import wait_until

AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two users")


def at_rest(program):
    assert hear(program.process) == "ready"
    wait_until("it waits", lambda: "running" not in (program.proc / "syscall").read_text())


def nudge(program, how):
    if how != "suspend":
        return ask(program.process, "")
    program.process.send_signal(signal.SIGUSR1)
    return hear(program.process)


@pytest.mark.parametrize("how", ["read", "poll", "epoll", "suspend"])
def test_a_borrowed_thread_notices_nothing(live, how):
    with running(live, "ptrace", f"bystander {how}") as program:
        at_rest(program)
        with program.attached() as attachment:
            assert [nudge(program, how) for _ in range(3)] == ["intact"] * 3
            assert tally(attachment.detach().trace).of("roctx") == {"woke": 3}
        assert program.footprint().threads == 2
        assert nudge(program, how) == "intact"


def kill_at(live, how, step):
    """Kills rocspan as it is about to make that request of ptrace. Says whether it got that far."""
    killer = ["strace", "-f", "-o", os.devnull, "-e", f"inject=ptrace:signal=KILL:when={step}"]
    with running(live, "ptrace", f"bystander {how}") as program:
        at_rest(program)
        done = program.attach("--duration", "0", under=killer, status=None)
        assert done.status in (0, -signal.SIGKILL), done.stderr
        assert [nudge(program, how) for _ in range(2)] == ["intact"] * 2, step
    return done.status != 0


@one_runtime
@pytest.mark.parametrize(("how", "stride"), [("read", 1), ("poll", 5), ("suspend", 5)])
def test_a_borrowed_thread_finds_its_way_back_if_rocspan_is_killed(live, how, stride):
    step = 1
    while kill_at(live, how, step):
        step += stride
    assert step > 30


@one_runtime
def test_loading_waits_for_the_loaders_lock_without_holding_the_program_up(live):
    with running(live, "ptrace", "bystander locked") as program:
        at_rest(program)
        with program.attaching() as attachment:
            wait_until("a thread is loading", lambda: len(list(program.proc.glob("task/*"))) == 3)
            assert ask(program.process, "") == "intact"
            attachment.until_it_says("attached to 1 process")


@one_runtime
def test_a_thread_in_a_signal_handler_is_left_alone(live):
    with running(live, "ptrace", "bystander handler") as program:
        at_rest(program)
        assert "none of its threads came to rest" in program.attach(status=1).stderr
        assert ask(program.process, "") == "intact"


@one_runtime
def test_a_debugger_is_named_as_what_forbids_ptrace(live):
    with running(
        live, "ptrace", ["strace", "-o", os.devnull, *live.program("bystander")]
    ) as strace:
        assert hear(strace.process) == "ready"
        refusal = strace.attach(status=1).stderr
        assert f"ptrace is forbidden, because process {strace.process.pid} is debugging" in refusal
        assert "--dormant" in refusal and not list(live.folder.iterdir())


@one_runtime
def test_the_roctx_that_a_late_attach_cannot_hook_is_named_each_time(live):
    library = live.folder / "librocprofiler-sdk-roctx.so.1"
    subprocess.run(["cc", "-shared", "-x", "c", os.devnull, "-o", library], check=True)
    with running(live, "ptrace", "bystander", {"LD_PRELOAD": str(library)}) as program:
        at_rest(program)
        for _ in range(2):
            said = program.attach("--duration", "0").stderr
            assert f"ranges and marks of {library} are not traced" in said


@one_runtime
def test_a_program_in_a_container_is_reached_from_its_ipc_namespace(live):
    container = ["unshare", "--ipc", "--pid", "--fork", "--mount-proc"]
    if subprocess.run([*container, "true"], capture_output=True).returncode != 0:
        pytest.skip("this user may not make namespaces")
    # It cannot see rocspan's cache.
    cache = live.folder / "cache"
    cache.mkdir()
    script = [
        "sh",
        "-c",
        'mount -t tmpfs none "$1" && exec "$0"',
        live.rig.path("bystander"),
        cache,
    ]
    with running(live, "ptrace", [*container, *script]) as program:
        assert hear(program.process) == "ready"
        remedy = re.findall("`(nsenter .*)`", program.attach(status=1).stderr)[0].split()
        with program.attaching(under=["env", f"XDG_CACHE_HOME={cache}", *remedy]) as attachment:
            attachment.until_it_says("attached to 1 process")
            assert ask(program.process, "") == "intact"
            assert tally(attachment.detach().trace).of("roctx") == {"woke": 1}


@pytest.fixture
def public():
    """A folder that every user can read, with the command in it."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        shutil.copy(binary(), Path(name, "rocspan"))
        yield Path(name)


def attach_as_nobody(public, program):
    command = [*AS_NOBODY, public / "rocspan", "attach", str(program.process.pid)]
    done = subprocess.run([*command, "-o", os.devnull], capture_output=True, text=True, cwd=public)
    assert done.returncode == 1
    return done.stderr


@needs_root
@one_runtime
@pytest.mark.parametrize("way", WAYS)
def test_another_user_is_refused(live, public, way):
    with running(live, way, "on_demand") as program:
        assert ask(program.process, 1) == "done"
        assert "belongs to another user" in attach_as_nobody(public, program)
        assert ask(program.process, 1) == "done"


@needs_root
@one_runtime
def test_root_attaches_to_a_users_program_whose_setting_keeps_the_user_out(live, public):
    # With this capability it can read its libraries, wherever the tests keep them.
    reader = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    words = [*AS_NOBODY, *reader, *live.program("bystander read undumpable")]
    with running(live, "ptrace", words) as program:
        at_rest(program)
        assert "PR_SET_DUMPABLE" in attach_as_nobody(public, program)
        with program.attached() as attachment:
            assert ask(program.process, "") == "intact"
            assert tally(attachment.detach().trace).of("roctx") == {"woke": 1}


@one_runtime
@pytest.mark.parametrize("way", ["ptrace", "dormant"])
def test_it_says_that_rccl_is_not_seen(live, way):
    with running(live, way, "rccl_script") as target:
        ask(target.process, "id:id init:id:0:4 allreduce:1 wait")
        with target.attached() as attachment:
            ask(target.process, "allreduce:1 wait")
            done = attachment.detach()
    assert len(done.timeline.of("kernel")) == 1
    assert ("RCCL's calls and collectives are not seen" in done.stderr) == (way == "ptrace")
