"""`rocspan doctor` finds what is there, and gives each fault a remedy."""

import re
import subprocess
from pathlib import Path

import pytest

from harness.command import binary, environment
from harness.places import installed
from harness.receiver import taken_port
from harness.rig import Rig, need_null_gpu

KINDS = "Fills", "Copies", "Graph"


@pytest.fixture
def doctor(rocspan):
    """With HIP 6.3, which alone runs on this system's own C library."""
    need_null_gpu("two GPUs that are known")

    def run(*args, folder=None, env=None):
        env = Rig("hip6.3").env(2, env)
        return rocspan("doctor", folder or installed("rocm"), *args, env=env, check=False)

    return run


def fault(done):
    """The one fault, and its remedy."""
    assert done.returncode == 1
    [found] = re.findall(r"(?m)^FAULT +(.*)\n +Remedy +(.*)$", done.stdout)
    assert done.stdout.count("FAULT") == 1
    return found


def test_a_sound_machine(doctor):
    done = doctor()
    assert done.returncode == 0, done.stdout
    for line in [
        r"ok +HIP +/.*/libamdhip64\.so\.6\.3",
        r"ok +GPU 0 +gfx942",
        r"ok +GPU 1 +gfx942",
        r"ok +Source +runtime, hip 6\.3\S*, hsa 1\.14",
        *(rf"ok +{kind} +16 operations took .* by HIP's events" for kind in KINDS),
        r"ok +Cost +a launch takes its thread \S+ untraced and \S+ traced",
        r"note +SDK +no rocprofiler-sdk",
        r"ok +Shared memory",
        r"ok +ptrace|note +ptrace .*ptrace_scope",
        r"note +OTLP +no receiver is configured",
    ]:
        assert re.search(f"(?m)^{line}", done.stdout), line


def test_work_that_cannot_be_tied_to_its_calls(doctor):
    done = doctor(env={"AMD_DIRECT_DISPATCH": "0"})
    assert done.returncode == 1
    assert re.search(r"(?m)^FAULT +Fills +0 operations were traced", done.stdout)


def test_pytorchs_own_rocm_is_found_in_a_python_environment(rocspan, tmp_path):
    torch = tmp_path / "venv/lib/python3.12/site-packages/torch/lib"
    torch.mkdir(parents=True)
    (torch / "libamdhip64.so").write_text("This is no library.")
    (torch / "librocprofiler-sdk.so").touch()
    done = rocspan("doctor", tmp_path / "venv", check=False)
    assert "HIP does not start" in fault(done)[0]
    assert re.search(rf"(?m)^note +SDK +{torch}/librocprofiler-sdk\.so is not tried", done.stdout)


def test_no_rocm(doctor, tmp_path):
    assert "no libamdhip64.so" in fault(doctor(folder=tmp_path))[0]


def test_no_driver(rocspan):
    if Path("/dev/kfd").exists():
        pytest.skip("this machine has a GPU")
    finding, remedy = fault(rocspan("doctor", installed("rocm"), check=False))
    assert "no /dev/kfd" in finding
    assert "--device /dev/kfd" in remedy


def test_hidden_gpus(doctor):
    assert "HIP_VISIBLE_DEVICES" in fault(doctor(env={"HIP_VISIBLE_DEVICES": "7"}))[1]


def test_a_release_that_is_not_checked(doctor, tmp_path):
    calls = """GetDeviceCount StreamCreate Malloc HostMalloc EventCreate MemsetAsync MemcpyAsync
        StreamBeginCapture StreamEndCapture GraphInstantiate GraphLaunch EventRecord
        EventSynchronize EventElapsedTime StreamSynchronize"""
    source = "".join(f"int hip{name}() {{ return 0; }}" for name in calls.split())
    build = ["cc", "-xc", "-", "-shared", "-o", tmp_path / "libamdhip64.so.99"]
    subprocess.run(build, input=source, text=True, check=True)
    assert "cannot be traced" in fault(doctor(folder=tmp_path))[0]


def test_no_room_for_the_rings():
    """In a namespace of its own, whose limit on shared memory is nobody else's."""
    script = 'echo 4096 >/proc/sys/kernel/shmmax && exec "$@"'
    limited = ["unshare", "--ipc", "--map-root-user", "sh", "-c", script, "sh"]
    if subprocess.run([*limited, "true"], capture_output=True).returncode != 0:
        pytest.skip("unshare cannot make an IPC namespace with its own limit here")
    command = [*limited, binary(), "doctor", installed("rocm")]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True)
    finding, remedy = fault(done)
    assert finding.startswith("Shared memory")
    assert "kernel.shmmax" in finding
    assert "raise that setting" in remedy


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
def test_a_receiver_that_answers_gets_no_span(doctor, receiver, protocol):
    url, env = receiver.over(protocol)
    done = doctor(env={**env, "OTEL_EXPORTER_OTLP_ENDPOINT": url})
    assert re.search(rf"(?m)^ok +OTLP +{url} takes spans", done.stdout)
    assert receiver.spans() == []


def test_a_receiver_that_does_not_answer(doctor):
    with taken_port(listening=False) as url:
        done = doctor("--otlp", url.replace("//", "//me:s3cret@"))
    assert f"{url}: Connection refused" in fault(done)[0]
    assert "s3cret" not in done.stdout + done.stderr
