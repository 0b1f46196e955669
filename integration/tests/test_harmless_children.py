"""Every kind of child runs as it does untraced. One that uses ROCm is traced, or else named."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness.attach import running
from harness.compiler import compiled
from harness.live import hear, tally
from harness.places import installed
from harness.rig import RUNTIMES, Rig, one_runtime

HELLO = 'int puts(const char *); int main() { return puts("hello") < 0; }'
NO_SHMAT = """
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int argc, char **argv) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_shmat, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return prctl(PR_SET_SECCOMP, 2, &(struct sock_fprog){4, rules}) || execv(argv[1], argv + 1);
}"""


def need(*command):
    if subprocess.run([*command, "true"], capture_output=True).returncode != 0:
        pytest.skip(f"{command[0]} is not allowed here")
    return list(command)


def test_a_hip_program_runs_under_a_limit_on_its_address_space(live):
    script = f'ulimit -v {64 << 20} && exec "$@"'
    live.alike(["sh", "-c", script, "sh", *live.program("mixed")])
    done = live(["sh", "-c", script, "sh", *live.program("launch_loop 10")])
    assert len(done.timeline.of("kernel")) == 11
    done.assert_whole()


@one_runtime
def test_a_process_without_rocm_gets_no_mapping_thread_or_system_call(live, tmp_path):
    program = compiled(tmp_path / "hello", HELLO)
    log = tmp_path / "calls"

    def calls(preload):
        live(["strace", "-f", "-o", log, "-E", f"LD_PRELOAD={preload}", program])
        return re.findall(r"(?m)^\d+ +(\w+)\(", log.read_text())

    probe = live(["printenv", "LD_PRELOAD"]).stdout.split(":")[-1].strip()
    loader = {
        "readlink",
        "openat",
        "read",
        "pread64",
        "newfstatat",
        "fstat",
        "mmap",
        "mprotect",
        "close",
    }
    # With an empty session and no probe, the child is left entirely alone.
    live(["strace", "-f", "-o", log, "-E", "LD_PRELOAD=", "-E", "ROCSPAN_SESSION=", program])
    alone = re.findall(r"(?m)^\d+ +(\w+)\(", log.read_text())
    assert [it for it in calls(probe) if it not in loader] == [
        it for it in alone if it not in loader
    ]

    seen = live(["cat", "/proc/self/maps", "/proc/self/status"]).stdout
    assert "librocspan" in seen and "SYSV" not in seen and "Threads:\t1\n" in seen


@one_runtime
@pytest.mark.parametrize("kind", ["musl", "32-bit", "static", "seccomp"])
def test_a_child_of_another_kind_runs_and_prints_nothing_new(live, tmp_path, kind):
    path = tmp_path / "child"
    child = {
        "musl": lambda: [compiled(path, HELLO, compiler="musl-gcc")],
        "32-bit": lambda: ["/lib32/libc.so.6"],
        "static": lambda: [compiled(path, HELLO, "-static")],
        "seccomp": lambda: [compiled(path, NO_SHMAT), "/bin/echo", "hello"],
    }[kind]()
    if kind == "32-bit" and subprocess.run(["sh", "-c", child[0]], capture_output=True).returncode:
        pytest.skip("this kernel runs no 32-bit program")
    assert live.alike(["sh", "-c", '"$@"', "sh", *child], env={"LD_PRELOAD": ""}).stdout


@one_runtime
def test_a_child_on_an_older_glibc_is_traced(live, tmp_path):
    root = installed("glibc-2.28") / "x86_64-conda-linux-gnu/sysroot"
    old = [f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64"]
    old += [f"-Wl,--disable-new-dtags,-rpath,{root}/lib64:{tmp_path}"]
    roctx = compiled(tmp_path / "libroctx64.so", "void roctxMarkA() {}", "-shared", "-fPIC", *old)
    source = (
        'char *gnu_get_libc_version(); main() { roctxMarkA("old"); puts(gnu_get_libc_version()); }'
    )
    loader = f"-Wl,--dynamic-linker={root}/lib64/ld-linux-x86-64.so.2"
    program = compiled(tmp_path / "old", source, "-std=gnu99", roctx, loader, *old)
    done = live.alike([program], env={"LD_PRELOAD": "", "LD_BIND_NOW": "1"})
    assert done.stdout == "2.28\n"
    assert tally(done.trace).of("roctx") == {"old": 1}


@pytest.mark.parametrize("variable", ["HSA_TOOLS_LIB", "LD_PRELOAD"])
def test_a_tool_of_the_programs_own_gets_its_calls(live, tmp_path, variable):
    source = """
        int HSA_AMD_TOOL_PRIORITY = 5;
        _Bool OnLoad() { return puts("loaded") >= 0; }
        void OnUnload() { puts("unloaded"); }"""
    tool = compiled(tmp_path / "libtool.so", source, "-std=gnu99", "-shared", "-fPIC")
    env = {variable: f"{live.rig.env().get(variable, '')} {tool}".strip()}
    done = live.alike("hsa_dispatch 8", env=env)
    assert "loaded" in done.stdout.split()
    assert len(done.timeline.of("kernel")) == 8


@one_runtime
def test_a_function_of_the_programs_that_is_called_onload_is_its_own(live, tmp_path):
    library = compiled(
        tmp_path / "libown.so", "int OnLoad(int n) { return n + 1; }", "-shared", "-fPIC"
    )
    program = compiled(
        tmp_path / "own", 'main() { printf("%d", OnLoad(41)); }', "-std=gnu99", library
    )
    assert live.alike([program]).stdout == "42"


@one_runtime
@pytest.mark.parametrize("how", ["run", "dormant"])
def test_a_program_whose_main_thread_exits_first_still_ends(live, how):
    if how == "run":
        live.alike("idle_threads 2")
    else:
        with running(live, "dormant", "idle_threads 2") as program:
            assert hear(program.process) == "ready"
            assert live.finish(program.process).status == 0


@one_runtime
def test_idle_threads_leave_rings_for_others(live):
    script = """
        exec 3<&0
        for _ in 1 2 3 4 5 6 7 8 9 10; do "$0" 128 <&3 & done
        read -r _ <go && "$1" 10 >/dev/null && echo launched && wait"""
    os.mkfifo(live.folder / "go")
    words = ["sh", "-c", script, live.rig.path("idle_threads"), live.rig.path("launch_loop")]
    with live.started(live.command(words)) as run:
        assert [hear(run) for _ in range(10)] == ["ready"] * 10
        (live.folder / "go").write_text("\n")
        assert hear(run) == "launched"
        found = tally(live.finish(run).trace)
    assert (found.of("roctx"), found.flows, found.lost) == ({"idle": 1280}, 11, 0)


@pytest.mark.parametrize("how", ["own LD_PRELOAD", "env -i", "Python"])
def test_a_worker_with_an_environment_of_its_own_is_traced_and_sees_just_that(live, how):
    own = live.rig.env()
    settings = [f"{name}={value}" for name, value in own.items()]
    spawn = f"import subprocess, sys; subprocess.run(sys.argv[1:], env={own}, check=True)"
    starter = {
        "own LD_PRELOAD": ["env", *settings],
        "env -i": ["env", "-i", *settings],
        "Python": [sys.executable, "-c", spawn],
    }[how]
    done = live([*starter, *live.program("launch_loop 10")])
    assert len(done.timeline.of("kernel")) == len(done.timeline.flows) == 11
    done.assert_whole()
    if how != "own LD_PRELOAD":
        live.alike([*starter, shutil.which("env")])


@one_runtime
@pytest.mark.parametrize("how", ["seccomp", "IPC namespace", "no network either", "system"])
def test_a_worker_that_cannot_be_traced_runs_and_is_named(live, rocspan, tmp_path, how):
    null_gpu = live.rig.env().get("LD_PRELOAD", "")
    clear = f"import os, sys; os.environ['LD_PRELOAD'] = '{null_gpu}'; os.system(sys.argv[1])"
    starter = {
        "seccomp": lambda: [compiled(tmp_path / "filter", NO_SHMAT)],
        "IPC namespace": lambda: need("unshare", "--ipc", "--map-root-user"),
        "no network either": lambda: need("unshare", "--ipc", "--net", "--map-root-user"),
        "system": lambda: [sys.executable, "-c", clear],
    }[how]()
    script = '"$0" 10 >/dev/null && exec "$@"'
    words = ["sh", "-c", script, live.rig.path("launch_loop"), *starter, live.rig.path("scripted")]
    done = live(words, stdin="timed:3:1 wait sleep:3000\n")
    own = {line for line in done.stderr.splitlines() if not line.startswith("rocspan: ")}
    alone = live.untraced("scripted", stdin="timed:3:1 wait\n")
    assert int(done.stdout) and own == set(alone.stderr.splitlines())
    assert len(done.timeline.of("kernel")) == 11
    assert "(scripted) is not traced" in done.stderr
    assert "(scripted) is not traced" in rocspan.doubts(done.trace)


@one_runtime
def test_what_a_launcher_without_the_probe_adds_to_the_environment_stays(live, tmp_path):
    source = 'main(int n, char **words) { setenv("RANK", "3", 1); execv(words[1], words + 1); }'
    launcher = compiled(tmp_path / "launcher", source, "-std=gnu99", "-static")
    assert live.alike(["env", "-i", "A=1", launcher, shutil.which("env")]).stdout == "A=1\nRANK=3\n"


@one_runtime
def test_a_filter_that_fails_forks_does_not_hide_a_worker(live, tmp_path):
    rules = NO_SHMAT.replace("SYS_shmat", "SYS_clone").replace("KILL_PROCESS", "ERRNO | 1")
    done = live([compiled(tmp_path / "filter", rules), *live.program("launch_loop 10")])
    assert len(done.timeline.of("kernel")) == 11


@one_runtime
def test_a_thread_that_starts_under_a_new_filter_is_counted_and_not_killed(live, tmp_path):
    roctx = compiled(tmp_path / "libroctx64.so", "void roctxMarkA() {}", "-shared", "-fPIC")
    source = NO_SHMAT.replace("int main", 'mark() { roctxMarkA("mark"); }\nint main')
    source = source.replace("prctl(PR_SET_NO", "long thread; mark(); prctl(PR_SET_NO")
    start = "pthread_create(&thread, 0, mark, 0) || pthread_join(thread, 0)"
    source = source.replace("execv(argv[1], argv + 1)", start)
    found = tally(live.alike([compiled(tmp_path / "late", source, "-std=gnu99", roctx)]).trace)
    assert (found.of("roctx"), found.lost) == ({"mark": 1}, 1)


@one_runtime
def test_a_child_of_another_user_runs_and_is_named(live):
    nobody = need("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        roctx = compiled(folder / "libroctx64.so", "void roctxMarkA() {}", "-shared", "-fPIC")
        source = 'main() { roctxMarkA("mine"); puts("hello"); }'
        program = compiled(folder / "worker", source, "-std=gnu99", roctx)
        env = {"LD_PRELOAD": "", "XDG_CACHE_HOME": ""}
        assert live.alike([*nobody, "echo", "hello"], env=env).stdout
        [gap] = live.alike([*nobody, program], env=env).gaps
    assert "(worker) is not traced" in gap


@pytest.mark.skipif(RUNTIMES == ["installed"], reason="it knows the cached runtimes' names")
def test_a_hip_with_a_function_that_we_do_not_know_is_traced_but_for_that(live, tmp_path):
    """One function of a copy of HIP is renamed in the table that `hipApiName` gives."""
    if live.rig.runtime != RUNTIMES[0]:
        pytest.skip("only this runtime has its libraries in a folder of their own")
    hip = next(installed("rocm").glob("lib/libamdhip64.so.6"))
    code = hip.read_bytes()
    known = b"\0hipDeviceSynchronize\0"
    symbols_end = code.index(known) + len(known)
    renamed = code[symbols_end:].replace(known, b"\0hipDeviceSynchronizX\0")
    assert renamed != code[symbols_end:]
    (tmp_path / hip.name).write_bytes(code[:symbols_end] + renamed)
    env = {"LD_PRELOAD": f"{Rig(RUNTIMES[0]).env()['LD_PRELOAD']} {tmp_path / hip.name}"}
    done = live(
        "scripted", env={**env, "LD_LIBRARY_PATH": str(hip.parent)}, stdin="timed:5:1 wait\n"
    )
    assert len(done.named("hipLaunchKernel", "hip")) == len(done.timeline.flows) == 5
    assert not done.named("hipDeviceSynchronize", "hip") and "hipDeviceSynchronizX" in done.stderr
