"""What the parts of `targets` are given, and what they give back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Generic, NamedTuple, TypeVar

from benchmarks.export import unpacked
from harness.command import binary
from harness.live import Live
from harness.rig import RUNTIMES, Rig

T = TypeVar("T")


class Row(NamedTuple):
    """A target, and how it stands."""

    what: str
    target: str
    measured: str
    met: bool | None
    release: str = ""


class Missing(Exception):
    """A part lacks an input or a tool. The table says so, and goes on."""


@dataclass(frozen=True)
class Turns(Generic[T]):
    """Each round's result of one measurement."""

    release: list[T]
    ours: list[T]

    def medians(self, figure: Callable[[T], float]) -> tuple[float, float]:
        """The release's, and ours."""
        return median(map(figure, self.release)), median(map(figure, self.ours))

    def ratio(self, figure: Callable[[T], float]) -> float:
        """The median of each round's ratio of ours to the release's."""
        rounds = zip(self.ours, self.release, strict=True)
        return median(figure(ours) / figure(release) for ours, release in rounds)


@dataclass(frozen=True)
class Bench:
    folder: Path
    rounds: int
    release: Path
    """The command that ours is held against."""
    recording: Path
    """A rocpd database, which may be packed."""

    @property
    def ours(self) -> Path:
        return binary(release=True)

    @cached_property
    def database(self) -> Path:
        if not self.recording.is_file():
            raise Missing(f"{self.recording} is absent")
        return unpacked(self.recording, self.folder)

    def live(self, command: Path | None = None, runtime: str = RUNTIMES[-1]) -> Live:
        return Live(Rig(runtime), self.folder, source="runtime", rocspan=command or self.ours)

    def in_turns(self, run: Callable[[Path], T]) -> Turns[T]:
        """In each round, `run` gets the release's command and then ours."""
        rounds = [(run(self.release), run(self.ours)) for _ in range(self.rounds)]
        return Turns([release for release, _ in rounds], [ours for _, ours in rounds])
