"""Another tool of rocprofiler-sdk beside rocspan: one of the real SDK's, or a stand-in for both."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass

from harness.live import Live
from harness.live_kernels import TOLERANCE_NS

Times = tuple[int, int]

REAL = "real"
# The styles of `nullgpu/sdk/stand_in.cpp` that SDKs have.
STYLES = ["fresh", "pooled", "in_place"]


@dataclass(frozen=True)
class OtherTool:
    live: Live
    style: str

    def env(self, traces: str, announced: bool = True) -> dict[str, str]:
        """`traces` is always, never or at_times. One that is not `announced` is not the SDK's."""
        env = {"TOOL_TRACES": traces, "TOOL_LOG": str(self.live.folder / "tool.log")}
        if self.style == REAL:
            # It is found by its symbol, as PyTorch's is.
            preloaded = self.live.rig.env().get("LD_PRELOAD", "")
            return env | {"LD_PRELOAD": f"{preloaded} {self.live.rig.path('libminimal.so')}"}
        library = self.live.rig.path("../stand-in/librocprofiler-sdk.so.1").resolve()
        env |= {"HSA_TOOLS_LIB": str(library), "STAND_IN_STYLE": self.style}
        return env if announced else env | {"STAND_IN_UNANNOUNCED": "1"}

    def saw(self, kind: str) -> list[Times]:
        """The times of each kernel or copy, once its program has ended."""
        log = self.live.folder / "tool.log"
        rows = [line.split() for line in log.read_text().splitlines()] if log.exists() else []
        return [(int(start), int(end)) for name, start, end in rows if name == kind]


def not_among(shown: Iterable[Times], ran: Iterable[Times]) -> list[Times]:
    """The times that are not those of any kernel. Each kernel serves once."""
    left, wrong = sorted(ran), []
    for start, end in sorted(shown):
        first, last = (bisect_left(left, (start + by,)) for by in (-TOLERANCE_NS, TOLERANCE_NS + 1))
        near = [at for at in range(first, last) if abs(left[at][1] - end) <= TOLERANCE_NS]
        if near:
            del left[near[0]]
        else:
            wrong.append((start, end))
    return wrong


def around_none(shown: Iterable[Times], ran: Iterable[Times]) -> list[Times]:
    """The same for copies. An engine stamps one just before and after it moves the data."""
    left, wrong = sorted(ran), []
    for start, end in sorted(shown, key=lambda times: times[1] - times[0]):
        first, last = (bisect_left(left, (time,)) for time in (start - TOLERANCE_NS, end))
        inside = [at for at in range(first, last) if left[at][1] <= end + TOLERANCE_NS]
        if inside:
            del left[inside[0]]
        else:
            wrong.append((start, end))
    return wrong
