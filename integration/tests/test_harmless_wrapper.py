"""Between a shell and the program, `rocspan run` is not noticed; and its faults stop no program."""

import os
import pty
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness.command import TIMEOUT_S, environment
from harness.live import hear, tally
from harness.receiver import taken_port
from harness.rig import one_runtime
from harness.waiting import wait_until

pytestmark = one_runtime

UNCATCHABLE = {signal.SIGKILL, signal.SIGSTOP}
# Prints each signal's number as it comes. Its children's ends are the kernel's to report.
LISTENER = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
print("ready", flush=True)
while True:
    print(signal.sigwaitinfo(signal.valid_signals()).si_signo, flush=True)
"""


def both(live, program):
    """The program alone, and then traced."""
    return [[str(word) for word in program], live.command(program)]


def state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGSEGV, signal.SIGPIPE, 40])
def test_it_dies_of_the_programs_signal_and_leaves_no_core(live, number):
    program = ["sh", "-c", f"ulimit -c 0; kill -{int(number)} $$"]
    for command in both(live, program):
        allowing = ["sh", "-c", 'ulimit -c $(ulimit -Hc); exec "$@"', "sh", *command]
        with live.started(allowing) as process:
            assert live.finish(process).status == -number
    assert [path.name for path in live.folder.iterdir()] == ["out.pftrace"]


def test_ctrl_c_stops_a_shell_loop(live):
    for command in both(live, ["sh", "-c", "echo round; exec sleep 1000"]):
        with live.started(["bash", "-c", 'for _ in 1 2; do "$@"; done', "bash", *command]) as shell:
            assert hear(shell) == "round"
            os.killpg(shell.pid, signal.SIGINT)
            done = live.finish(shell)
        assert (done.status, done.stdout) == (-signal.SIGINT, "")


def test_the_other_end_sees_the_program_close_each_of_its_pipes(live):
    reader, writer = os.pipe()
    script = f"import os, time; [os.close(it) for it in (0, 1, 2, {writer})]; time.sleep(1000)"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = live.command([sys.executable, "-c", script])
    with subprocess.Popen(
        command, env=environment(), pass_fds=[writer], start_new_session=True, **pipes
    ) as run:
        try:
            os.close(writer)
            for end in (reader, run.stdout.fileno(), run.stderr.fileno()):
                assert select.select([end], [], [], TIMEOUT_S)[0] and os.read(end, 1) == b""
            with pytest.raises(BrokenPipeError):
                os.write(run.stdin.fileno(), b"x")
            assert run.poll() is None
        finally:
            os.killpg(run.pid, signal.SIGKILL)
            os.close(reader)


def test_the_closing_line_still_reaches_a_pipe_that_the_shell_holds(live):
    command = live.command(["sh", "-c", "exec sleep 1.5 2>/dev/null"])
    with live.started(["sh", "-c", '"$@"; true', "sh", *command]) as shell:
        assert "wrote" in live.finish(shell).stderr


def test_every_signal_is_forwarded(live):
    with live.started(live.command([sys.executable, "-c", LISTENER])) as run:
        assert hear(run) == "ready"
        for number in sorted(signal.valid_signals() - UNCATCHABLE):
            run.send_signal(number)
            assert hear(run) == str(int(number))


def test_a_signal_to_the_parent_reaches_it(live):
    for command in both(live, ["sh", "-c", "kill -USR1 $PPID"]):
        with live.started(
            ["sh", "-c", 'trap "echo got" USR1; "$@"; true', "sh", *command]
        ) as shell:
            assert live.finish(shell).stdout == "got\n"


@pytest.mark.parametrize(("typed", "status"), [(b"line\n", 0), (b"\x03", -signal.SIGINT)])
def test_a_program_with_its_own_process_group_has_the_terminal(live, typed, status):
    script = "import os, signal; signal.signal(2, signal.SIG_DFL); os.setpgid(0, 0); input('go')"
    ours, theirs = pty.openpty()
    ends = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    command = ["setsid", "--ctty", *live.command([sys.executable, "-c", script])]
    with subprocess.Popen(command, env=environment(), **ends) as run:
        try:
            assert select.select([ours], [], [], TIMEOUT_S)[0] and os.read(ours, 2) == b"go"
            os.write(ours, typed)
            assert run.wait(TIMEOUT_S) == status
        finally:
            run.kill()
            os.close(ours)
            os.close(theirs)


def test_with_a_full_disk_the_program_runs(rocspan, live, tmp_path):
    (tmp_path / "full.pftrace").symlink_to("/dev/full")
    done = rocspan("run", "-o", "full.pftrace", "echo", "ran")
    assert done.stdout == "ran\n" and "No space left" in done.stderr


def test_each_of_many_queued_signals_arrives_once(live):
    first, last = signal.SIGRTMIN + 1, signal.SIGRTMIN + 2
    for command in both(live, [sys.executable, "-c", LISTENER]):
        with live.started(command) as run:
            assert hear(run) == "ready"
            for send in (os.kill, os.killpg):
                for _ in range(100):
                    send(run.pid, first)
                os.kill(run.pid, last)
                assert [int(hear(run)) for _ in range(101)] == [first] * 100 + [last]


@pytest.mark.parametrize("continued", ["the job", "rocspan", "the program"])
@pytest.mark.parametrize("stop", [signal.SIGSTOP, signal.SIGTSTP])
def test_it_stops_when_the_program_stops_itself(live, stop, continued):
    script = f"echo $$; kill -{int(stop)} $$; echo again"
    # In a group that no shell of its session looks after, the kernel would discard SIGTSTP.
    with subprocess.Popen(
        live.command(["sh", "-c", script]),
        env=environment(),
        stdout=subprocess.PIPE,
        text=True,
        process_group=0,
    ) as run:
        try:
            program = int(hear(run))
            wait_until("rocspan stops", lambda: state(run.pid) == "T")
            assert os.WSTOPSIG(os.waitpid(run.pid, os.WUNTRACED)[1]) == stop
            target = {"the job": -run.pid, "rocspan": run.pid, "the program": program}[continued]
            os.kill(target, signal.SIGCONT)
            assert run.communicate(timeout=TIMEOUT_S)[0] == "again\n" and run.returncode == 0
        finally:
            if run.poll() is None:
                os.killpg(run.pid, signal.SIGKILL)


@pytest.mark.parametrize("options", [[], ["--dormant"]])
def test_with_nowhere_to_store_the_probe_the_program_runs(live, rocspan, options):
    live.trace.write_text("older")
    env = dict.fromkeys(["XDG_CACHE_HOME", "TMPDIR"], str(live.trace))
    options = options or ["-o", live.trace]
    done = rocspan("run", *options, "sh", "-c", "echo ran; exit 3", env=env, check=False)
    assert (done.returncode, done.stdout) == (3, "ran\n")
    assert "cannot store the probe" in done.stderr and "runs untraced" in done.stderr
    assert live.trace.read_text() == "older"


def test_with_no_shared_memory_the_program_runs(live):
    script = 'echo 4096 >/proc/sys/kernel/shmmax && exec "$@"'
    limited = ["unshare", "--ipc", "--map-root-user", "sh", "-c", script, "sh"]
    if subprocess.run([*limited, "true"], capture_output=True).returncode != 0:
        pytest.skip("unshare cannot make an IPC namespace with its own limit here")
    with live.started([*limited, *live.command("mixed")]) as run:
        done = live.finish(run)
    assert (done.status, done.stdout) == (0, live.untraced("mixed").stdout)
    assert "kernel.shmmax" in done.stderr and not done.trace.exists()


def test_with_a_busy_metrics_port_the_program_runs_and_is_traced(live):
    with taken_port(listening=True) as url:
        done = live.alike("mixed", "--prometheus", url)
    assert "cannot serve metrics" in done.stderr
    done.assert_whole()


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("OTEL_RESOURCE_ATTRIBUTES", "no pair"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/thrift"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s"),
    ],
)
def test_a_variable_that_is_meant_for_the_program_does_not_stop_it(live, receiver, variable, value):
    options = "--otlp", receiver.http, "--otlp-metrics", receiver.http
    done = live("launch_loop 10", *options, env={variable: value})
    assert done.stderr.count(variable) == 1 and tally(done.trace).flows == 11
    assert receiver.spans()
