"""A copy of the checkout in which the command is built as users build it."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.command import environment
from harness.places import ROOT

# All these builds use one compiler and one target folder, which is kept from run to run, so that
# each profile's dependencies are compiled once.
WORKSHOP = ROOT / "target" / "installation"
CHECKOUT = WORKSHOP / "checkout"
CARGO_HOME = WORKSHOP / "cargo"
OLD_GLIBC = ROOT / "target/old-glibc/x86_64-conda-linux-gnu/sysroot"


def copy_checkout() -> None:
    """Makes a repository of the working tree. The same files give the same commit."""
    shutil.rmtree(CHECKOUT, ignore_errors=True)
    listed = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listed, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (CHECKOUT / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, CHECKOUT / name)
    fixed = {"NAME": "test", "EMAIL": "test@example.invalid", "DATE": "2026-01-01T00:00:00Z"}
    who = {f"GIT_{role}_{key}": fixed[key] for role in ("AUTHOR", "COMMITTER") for key in fixed}
    env = environment({**who, "GIT_CONFIG_GLOBAL": os.devnull})
    for step in (["init", "-q", "-b", "main"], ["add", "-A"], ["commit", "-qm", "Copy"]):
        subprocess.run(["git", *step], cwd=CHECKOUT, env=env, check=True)

    # Cargo's clones and installs stay out of the developer's home; its downloads are shared.
    usual = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    shutil.rmtree(CARGO_HOME / "bin", ignore_errors=True)
    CARGO_HOME.mkdir(exist_ok=True)
    for name in ("registry", "config.toml", "config"):
        if (usual / name).exists() and not (CARGO_HOME / name).is_symlink():
            (CARGO_HOME / name).symlink_to(usual / name)


def build(*command: str | Path, folder: Path = CHECKOUT) -> str:
    """Runs a command that may build, and returns its standard output."""
    env = {
        "CARGO_HOME": str(CARGO_HOME),
        "CARGO_TARGET_DIR": str(WORKSHOP / "target"),
        "PATH": f"{CARGO_HOME / 'bin'}{os.pathsep}{os.environ['PATH']}",
    }
    return subprocess.check_output(
        [ROOT / "packaging/old-glibc", *command],
        cwd=folder,
        env=environment(env),
        stdin=subprocess.DEVNULL,
        text=True,
    )


@contextmanager
def build_gone() -> Iterator[None]:
    """Meanwhile, no path that a build knew leads anywhere."""
    hidden = WORKSHOP.with_suffix(".gone")
    shutil.rmtree(hidden, ignore_errors=True)
    WORKSHOP.rename(hidden)
    try:
        yield
    finally:
        hidden.rename(WORKSHOP)
