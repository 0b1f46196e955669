"""Checks of traces that hold only a part of a run."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from harness import timeline
from harness.device_log import Dispatch
from harness.live_kernels import TOLERANCE_NS, assert_as_run, in_timeline
from harness.timeline import Timeline


def load(trace: Path, unreported: int = 0) -> Timeline:
    """Loads a trace that must open cleanly, and whose account must agree with what it holds."""
    found = timeline.load(trace, arguments=True)
    assert not found.import_errors
    assert all(item.end >= item.start for item in found.slices), "a slice never ends"
    held = {
        "kernels": len(found.of("kernel")),
        "copies": len(found.of("copy")),
        "markers": len(found.of("roctx")),
        "calls": len(found.of("hip", "hsa", "rccl")),
        "linked": sum(work.category != "unreported" for _, work in found.flows),
        "records_in": total(found, "records_out") + total(found, "records_filtered"),
        "unreported": unreported,
    }
    assert {name: total(found, name) for name in held} == held
    return found


def total(found: Timeline, count: str) -> int:
    return int(sum(found.facts(count)))


def names(found: Timeline, *categories: str) -> Counter[str]:
    return Counter(item.name for item in found.of(*categories))


def grids(found: Timeline) -> Counter[int]:
    """How many kernels have each number of workgroups, by which a script labels its launches."""
    return Counter(kernel.shape[0] // 64 for kernel in in_timeline(found))


def labelled(ran: Iterable[Dispatch], *labels: int) -> list[Dispatch]:
    return [dispatch for dispatch in ran if dispatch.grid[0] // 64 in labels]


def assert_holds(found: Timeline, ran: list[Dispatch]) -> None:
    """It has these kernels and no others, each with its flow."""
    assert_as_run(in_timeline(found), ran)


def assert_holds_without_launches(found: Timeline, ran: list[Dispatch]) -> None:
    shown = sorted(in_timeline(found), key=lambda kernel: kernel.start)
    assert ran
    for kernel, dispatch in zip(shown, sorted(ran, key=lambda it: it.start), strict=True):
        assert abs(kernel.start - dispatch.start) <= TOLERANCE_NS
        assert abs(kernel.end - dispatch.end) <= TOLERANCE_NS
        assert not kernel.launches


def shown_of(found: Timeline, ran: Iterable[Dispatch]) -> list[Dispatch]:
    """The dispatches that it shows. A kernel takes far longer than the tolerance."""
    near = {kernel.start // TOLERANCE_NS + n for kernel in in_timeline(found) for n in (-1, 0, 1)}
    return [dispatch for dispatch in ran if dispatch.start // TOLERANCE_NS in near]


def operations_by_range(found: Timeline) -> Counter[str]:
    """What the projections of the ranges say that each launched."""
    counts: Counter[str] = Counter()
    for item in found.of("gpu_range"):
        counts[item.name] += item.arguments["operations"]
    return counts


def content(found: Timeline) -> Counter[tuple[object, ...]]:
    """All that is not about the file itself, for comparing two traces of one run.

    A live file ends the overview's stretches wherever it is flushed, so those are left out.
    """
    slices = (it for it in found.slices if it.category not in ("rocspan", "gpu_activity"))
    drawn = [(it.category, it.name, it.start, it.end, it.track.pid) for it in slices]
    return Counter([*drawn, *((call.start, work.start) for call, work in found.flows)])


def pieces(folder: Path) -> list[Path]:
    """Those of a rotated `out.pftrace`, in their order."""
    return [folder / "out.pftrace", *sorted(folder.glob("out.0*.pftrace"))]
