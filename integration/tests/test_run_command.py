"""Under `rocspan run` a program behaves as it does alone, and its secrets stay with it."""

import fcntl
import os
import pty
import re
import shutil
import signal
import stat
import subprocess
import sys
import termios
from pathlib import Path

import pytest

from harness.command import TIMEOUT_S, binary, environment
from harness.live import ask, hear, tally
from harness.packets import decompressed
from harness.places import ROOT
from harness.rig import one_runtime

pytestmark = one_runtime

# Prints each signal's name as it comes, and leaves with 42 after SIGUSR2.
LISTENER = """
import signal, sys
signals = {signal.Signals["SIG" + name] for name in "HUP INT QUIT TERM USR1 USR2".split()}
signal.pthread_sigmask(signal.SIG_BLOCK, signals)
print("ready", flush=True)
while (got := signal.sigwait(signals)) != signal.SIGUSR2:
    print(got.name, flush=True)
sys.exit(42)
"""


@pytest.mark.parametrize(
    ("script", "status"),
    [("exit 0", 0), ("exit 3", 3), ("exit 255", 255), ("kill -TERM $$", -15), ("kill -9 $$", -9)],
)
def test_the_status_is_the_programs(live, script, status):
    live(["sh", "-c", script], status=status)


def test_a_missing_program_is_named_and_costs_no_older_trace(live):
    live.trace.write_text("older")
    assert "no-such-program" in live(["no-such-program"], status=127).stderr
    assert live.trace.read_text() == "older"


def test_signals_reach_the_programs_own_handler(live):
    with live.started(live.command([sys.executable, "-c", LISTENER])) as rocspan:
        assert hear(rocspan) == "ready"
        for name in ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGTERM"):
            rocspan.send_signal(signal.Signals[name])
            assert hear(rocspan) == name
        rocspan.send_signal(signal.SIGUSR2)
        done = live.finish(rocspan)
    assert (done.status, done.stdout) == (42, "")


@pytest.mark.parametrize("sender", ["group", "timeout", "one by one"])
def test_a_signal_to_the_whole_job_reaches_the_program_once(live, sender):
    with live.started(live.command([sys.executable, "-c", LISTENER])) as rocspan:
        assert hear(rocspan) == "ready"
        rocspan.send_signal(signal.SIGHUP)
        assert hear(rocspan) == "SIGHUP"
        # Two signals that are pending together count as one, so rocspan's turn must come later.
        rocspan.send_signal(signal.SIGSTOP)
        os.waitpid(rocspan.pid, os.WUNTRACED)
        if sender != "group":
            rocspan.send_signal(signal.SIGINT)
        if sender == "one by one":
            for child in (
                Path(f"/proc/{rocspan.pid}/task/{rocspan.pid}/children").read_text().split()
            ):
                os.kill(int(child), signal.SIGINT)
        else:
            os.killpg(rocspan.pid, signal.SIGINT)
        assert hear(rocspan) == "SIGINT"
        rocspan.send_signal(signal.SIGCONT)
        for name in ("SIGTERM", "SIGINT"):
            rocspan.send_signal(signal.Signals[name])
            assert hear(rocspan) == name


def test_a_program_that_has_left_the_group_still_gets_the_groups_signal(live):
    with live.started(live.command(["setsid", sys.executable, "-c", LISTENER])) as rocspan:
        try:
            assert hear(rocspan) == "ready"
            os.killpg(rocspan.pid, signal.SIGTERM)
            assert hear(rocspan) == "SIGTERM"
        finally:
            rocspan.send_signal(signal.SIGUSR2)
            assert live.finish(rocspan).status == 42


def test_ctrl_c_reaches_the_program_once(live):
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(
        live.command([sys.executable, "-c", LISTENER]),
        env=environment(),
        stdin=terminal,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    ) as rocspan:
        try:
            assert hear(rocspan) == "ready"
            os.write(keyboard, b"\x03")
            assert hear(rocspan) == "SIGINT"
            rocspan.send_signal(signal.SIGUSR2)
            assert rocspan.communicate(timeout=TIMEOUT_S)[0] == ""
            assert rocspan.returncode == 42
        finally:
            if rocspan.poll() is None:
                os.killpg(rocspan.pid, signal.SIGKILL)
            os.close(keyboard)
            os.close(terminal)


@pytest.mark.parametrize("ignored", ["HUP", "PIPE"])
def test_ignored_and_blocked_signals_are_as_without_us(live, ignored):
    def masks(*command):
        with live.started(["env", f"--ignore-signal={ignored}", *command]) as process:
            return live.finish(process).stdout

    show = ["grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"]
    assert masks(*live.command(show)) == masks(*show) != ""
    assert masks(str(binary()), "run", "--dormant", *show) == masks(*show)


@pytest.mark.parametrize("preloaded_by", ["the image", "a script"])
def test_a_second_probe_changes_nothing(live, tmp_path, preloaded_by):
    probe = shutil.copy(subprocess.check_output([binary(), "probe"]).strip().decode(), tmp_path)
    program = live.program("launch_loop 10")
    if preloaded_by == "a script":
        done = live(["sh", "-c", f'LD_PRELOAD=$LD_PRELOAD:{probe} exec "$@"', "sh", *program])
    else:
        # Another build would be refused, or write other records.
        others = live.rig.env().get("LD_PRELOAD", "")
        script = f'! grep -q {probe} /proc/self/maps && exec "$@"'
        done = live(["sh", "-c", script, "sh", *program], env={"LD_PRELOAD": f"{others} {probe}"})
    assert len(done.timeline.of("kernel")) == len(done.timeline.flows) == 11
    done.assert_whole()


def test_input_output_and_arguments_are_untouched(live):
    script = 'cat; printf "[%s]" "$@"; echo to stderr >&2'
    done = live(["sh", "-c", script, "sh", "-o", "two words", "", "--"], stdin="a\n\x1b[1mü")
    assert done.stdout == "a\n\x1b[1mü[-o][two words][][--]"
    assert "to stderr" in done.stderr.splitlines()


def test_a_hip_programs_output_is_as_without_us(live):
    assert live("mixed").stdout == live.rig.untraced("mixed").stdout != ""


def test_a_child_that_lives_on_does_not_hold_up_the_end(live):
    script = "sleep 1000 >/dev/null 2>&1 & echo $!"
    with live.started(live.command(["sh", "-c", script])) as rocspan:
        done = live.finish(rocspan)
        assert done.status == 0
        state = Path(f"/proc/{int(done.stdout)}/stat").read_text().split()[2]
        assert state != "Z", "the child was killed"


def test_an_empty_trace_says_why(live):
    done = live(["true"])
    assert re.search(r"(?i)\b(no|never|not|neither)\b.*\b(HIP|HSA|ROCm)\b", done.stderr)
    assert not tally(done.trace).of("hip")


def test_with_no_output_named_nothing_is_overwritten(live, rocspan, tmp_path):
    for _ in range(2):
        rocspan("run", "--", *live.program("ranges 1 1"))
    assert [tally(path).of("roctx") for path in tmp_path.iterdir()] == [{"range 0": 1}] * 2


def test_the_command_alone_is_the_whole_install_and_it_brings_no_rocm(live, tmp_path):
    alone = shutil.copy(binary(), tmp_path)
    script = 'cat /proc/self/maps; echo "$LD_LIBRARY_PATH"; "$0" 1 1'
    _, *arguments = live.command(["sh", "-c", script, live.rig.path("ranges")])
    with live.started([alone, *arguments], env={"LD_LIBRARY_PATH": "/users/own"}) as rocspan:
        done = live.finish(rocspan)
    assert tally(done.trace).of("roctx") == {"range 0": 1}
    *maps, search_path = done.stdout.splitlines()
    assert search_path == "/users/own"
    files = {line.split()[-1] for line in maps if "libnullgpu" not in line}
    assert not [f for f in files if re.search("amdhip|hsa-runtime|roctx|rocprofiler", f)]
    assert not [f for f in files if f.startswith(f"{ROOT}/target")]


def test_no_argument_or_variable_leaves(live, receiver, tmp_path):
    outputs = "--sys-trace", "-o", "out.otlp.jsonl", "--otlp", receiver.http, "--otlp-detail", "all"
    env = {"API_TOKEN": "CANARY", "CANARY": "1", "HIP_SECRET": "CANARY", "SLURM_JWT": "CANARY"}
    done = live("training 2 1 --password=CANARY", *outputs, env=env)
    files = receiver.log, tmp_path / "out.otlp.jsonl"
    for written in decompressed(done.trace), *(file.read_bytes() for file in files):
        assert b"timed_kernel" in written, "the search cannot see the output's text"
        assert b"CANARY" not in written
    assert "CANARY" not in done.stderr


def test_outputs_and_rings_are_the_owners_alone_and_no_ring_is_left(live, tmp_path):
    program = ["sh", "-c", 'echo $$; exec "$0"', live.rig.path("on_demand")]
    with live.started(live.command(program, ["-o", "out.otlp.jsonl"])) as rocspan:
        pid = hear(rocspan)
        assert ask(rocspan, 1) == "done"
        maps = [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
        shared = {Path(fields[5]) for fields in maps if fields[1] == "rw-s" and len(fields) > 5}
        assert shared, "the program shares no memory with rocspan"
        rings = [path for path in shared if path.is_file()]
        for path in *rings, *tmp_path.iterdir():
            assert stat.S_IMODE(path.stat().st_mode) == 0o600, path
        assert live.finish(rocspan).status == 0
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}
    assert modes == {"out.pftrace": 0o600, "out.otlp.jsonl": 0o600}
    assert not [path for path in rings if path.exists()]
