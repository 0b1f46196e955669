"""Builds and runs the `rocspan` command."""

import functools
import json
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.places import ROOT

# Only there to end a hang: no test measures time.
TIMEOUT_S = 300

NAMED = os.environ.get("ROCSPAN")


@functools.cache
def _built(*options: str) -> dict[str, Path]:
    """The programs that `cargo build` makes with these options, by name."""
    build = ["cargo", "build", "--quiet", "--message-format=json-render-diagnostics", *options]
    output = subprocess.run(build, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
    paths = (json.loads(line).get("executable") for line in output.splitlines())
    return {Path(path).name: Path(path) for path in paths if path}


def _built_for_tests(profile: str) -> dict[str, Path]:
    # These targets get the same features as under `cargo test --workspace`, and so its build.
    return _built("--workspace", "--bins", "--examples", "--profile", profile)


def binary(release: bool = False) -> Path:
    """The command of this checkout, built once. $ROCSPAN names another one."""
    if NAMED:
        return Path(NAMED).resolve()
    return (_built("--release") if release else _built_for_tests("checked"))["rocspan"]


def example(name: str) -> Path:
    """A program of `examples/`. With $ROCSPAN, it is not worth an optimised build of its own."""
    return _built_for_tests("dev" if NAMED else "checked")[name]


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """Ours, without a developer's own back end for spans, or the job that the tests run in."""
    ambient: tuple[str, ...] = ("OTEL_", "TRACEPARENT", "TRACESTATE")
    ambient += ("SLURM_", "PMI", "OMPI_", "RANK", "JOB_", "POD_", "NODE_NAME")
    ambient += ("FLUX_", "PALS_", "PBS_", "MV2_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(ambient)}
    return {**kept, **(extra or {})}


@dataclass(frozen=True)
class Rocspan:
    """Runs the command in `folder`, and captures its output as text."""

    folder: Path

    def __call__(
        self, *args: str | Path, env: Mapping[str, str] | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [binary(), *args],
            cwd=self.folder,
            env=environment(env),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_S,
        )
        if check and done.returncode != 0:
            raise AssertionError(f"rocspan exited with {done.returncode}:\n{done.stderr}")
        return done

    def summary(self, *args: str | Path) -> dict[str, Any]:
        """The JSON of `rocspan summary`."""
        found: dict[str, Any] = json.loads(self("summary", "--json", *args).stdout)
        return found

    def doubts(self, *inputs: str | Path) -> str:
        """What `summary --check` finds fault with. It is empty if the check passes."""
        done = self("summary", "--check", *inputs, check=False)
        assert done.returncode == 0 or done.stderr
        return done.stderr if done.returncode else ""

    def export(self, *inputs: Path, name: str = "out.pftrace") -> Path:
        """Exports to a file in `folder`, and returns its path."""
        self("export", *inputs, "-o", name)
        return self.folder / name
