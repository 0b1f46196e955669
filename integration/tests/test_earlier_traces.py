"""No run destroys the trace of another."""

import pytest

from harness.command import binary
from harness.live import ask, tally
from harness.places import EXAMPLE
from harness.rig import one_runtime

pytestmark = one_runtime


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_second_run_sets_the_first_ones_trace_aside(live, rocspan):
    for kernels in (1, 2, 3):
        done = live("on_demand", stdin=f"{kernels}\n")
    assert f"is now {live.trace}.~2~" in done.stderr
    flows = {path.name: tally(path).flows for path in live.folder.iterdir()}
    assert flows == {"out.pftrace.~1~": 1, "out.pftrace.~2~": 2, "out.pftrace": 3}
    rocspan("export", ".", "-o", "all.pftrace")
    assert tally(live.folder / "all.pftrace").flows == 3


def test_an_export_sets_a_recording_aside_and_replaces_an_export(live, rocspan):
    recorded = live("on_demand", stdin="1\n").trace.read_bytes()
    for _ in range(2):
        rocspan.export(EXAMPLE)
    assert contents(live.folder).keys() == {"out.pftrace", "out.pftrace.~1~"}
    assert contents(live.folder)["out.pftrace.~1~"] == recorded


@pytest.mark.parametrize("format", ["pftrace", "csv", "json", "rocpd"])
def test_runs_at_one_time_each_keep_their_own(live, rocspan, format):
    outputs = "-d", "out", "-o", "app", "-f", format
    command = [str(binary()), "run", *outputs, "--", str(live.rig.path("on_demand"))]
    with live.started(command) as one, live.started(command) as two, live.started(command) as three:
        for run, kernels in [(one, 1), (two, 10), (three, 100)]:
            ask(run, kernels)
        assert [live.finish(run).status for run in (one, two, three)] == [0] * 3
    everything = live.folder / "out"
    for backup in list(everything.glob("*~")):
        backup.rename(backup.with_name(backup.name[-2] + backup.name[:-4]))
    assert tally(rocspan.export(everything)).flows == 111


@pytest.mark.parametrize("fault", ["no interpreter", "a second output"])
def test_a_start_that_fails_changes_no_file(live, fault):
    script = live.folder / "script"
    script.write_text("#!/no/such/interpreter\n")
    script.chmod(0o755)
    live("on_demand", stdin="1\n")
    before = contents(live.folder)
    second = "new.otlp.jsonl" if fault == "no interpreter" else "no/folder.pftrace"
    live([script], "-o", second, status=127 if fault == "no interpreter" else 1)
    assert contents(live.folder) == before


def test_a_shorter_rotated_run_sets_all_the_earlier_pieces_aside(live, rocspan):
    live("launch_loop 3000", "--rotate", "10kB")
    earlier = contents(live.folder)
    live("launch_loop 10", "--rotate", "10kB")
    assert len(earlier) > 2 and not rocspan.doubts(".")
    assert {f"{name}.~1~": it for name, it in earlier.items()}.items() <= contents(
        live.folder
    ).items()
