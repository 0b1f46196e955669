"""The ways to install the command, and the README's commands."""

import re
import subprocess
import sys

import pytest

from harness import installation
from harness.command import TIMEOUT_S, environment
from harness.exactness import assert_exact
from harness.installation import CHECKOUT, OLD_GLIBC, build, build_gone
from harness.live import tally
from harness.places import EXAMPLE
from harness.rig import RUNTIMES, Rig

OLDEST_GLIBC = (2, 17)

# These share one folder, which `build_gone` moves away, so one worker runs them all.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("installation")]


@pytest.fixture(scope="module")
def checkout():
    installation.copy_checkout()
    return CHECKOUT


@pytest.fixture(scope="module")
def from_wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build("maturin", "build", "--release", "--out", folder)
    [wheel] = folder.glob("rocspan-*-py3-none-manylinux_2_17_x86_64*.whl")
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    subprocess.run([folder / "venv/bin/pip", "install", "-q", "--no-index", wheel], check=True)
    return folder / "venv/bin/rocspan"


@pytest.fixture(scope="module")
def from_git(checkout, tmp_path_factory):
    root = tmp_path_factory.mktemp("cargo")
    # The wheel tests the release profile, whose link-time optimisation takes minutes.
    install = ["cargo", "install", "--debug", "--locked", "--git", checkout.as_uri()]
    build(*install, "--root", root, folder=root)
    assert [program.name for program in (root / "bin").iterdir()] == ["rocspan"]
    return root / "bin/rocspan"


def run(folder, *command, env=None):
    env = environment({"XDG_CACHE_HOME": str(folder / "cache"), **(env or {})})
    done = subprocess.run(
        command, cwd=folder, env=env, capture_output=True, text=True, timeout=TIMEOUT_S
    )
    assert done.returncode == 0, done.stderr
    return done


def test_the_readmes_commands_work_as_typed(checkout):
    readme = (checkout / "README.md").read_text()
    blocks = re.findall(r"(?ms)^```sh\n(.*?)^```$", readme)
    assert blocks
    build("bash", "-e", "-o", "pipefail", "-c", "".join(blocks))
    named = set(re.findall(r"-o (\S+\.pftrace)", "".join(blocks)))
    assert named
    for trace in named:
        assert tally(checkout / trace).slices


@pytest.mark.parametrize("way", ["from_wheel", "from_git"])
def test_it_exports_and_traces_with_the_build_gone(request, way, tmp_path):
    rocspan = request.getfixturevalue(way)
    rig = Rig(RUNTIMES[0], tmp_path / "device.log")
    program = [rig.path("streams")]
    with build_gone():
        run(tmp_path, rocspan, "export", EXAMPLE, "-o", "old.pftrace")
        run(tmp_path, rocspan, "run", "-o", "live.pftrace", "--", *program, env=rig.env())
    assert_exact(tmp_path / "old.pftrace", EXAMPLE)
    live = tally(tmp_path / "live.pftrace")
    kernels, copies = (sum(live.of(category).values()) for category in ("kernel", "copy"))
    assert live.flows == kernels + copies > 0
    assert kernels == len(rig.device().kernels)


def test_the_wheel_and_its_probe_need_no_newer_glibc_than_is_promised(from_wheel, tmp_path):
    old = [OLD_GLIBC / "lib64/ld-linux-x86-64.so.2", "--library-path"]
    old.append(f"{OLD_GLIBC / 'lib64'}:{OLD_GLIBC.parents[1] / 'lib'}")
    ask = [*old, OLD_GLIBC / "usr/bin/getconf", "GNU_LIBC_VERSION"]
    now = {"LD_BIND_NOW": "1"}
    traced = run(tmp_path, *old, from_wheel, "run", "-o", "out.pftrace", "--", *ask, env=now)
    assert traced.stdout == "glibc 2.17\n"
    assert "no process made a HIP" in traced.stderr, "the probe was loaded"
    assert "36 in" in run(tmp_path, *old, from_wheel, "summary", EXAMPLE).stdout

    [probe] = (tmp_path / "cache/rocspan").glob("*.so")
    needs = [
        run(tmp_path, "readelf", "--version-info", "--dynamic", "--wide", file).stdout
        for file in (from_wheel, probe)
    ]
    of_command, of_probe = (re.findall(r"Name: GLIBC_(\S+)", it) for it in needs)
    assert max(tuple(map(int, version.split("."))) for version in of_command) <= OLDEST_GLIBC
    assert not of_probe, "it takes whichever versions the program's glibc has"
    assert not re.search("RPATH|RUNPATH", "".join(needs))
