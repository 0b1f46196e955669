"""Rotation and the flight recorder, held against the device's log."""

import os
import signal

import pytest

from harness import excerpts, timeline
from harness.attach import running
from harness.excerpts import grids, labelled, names, operations_by_range, pieces, total
from harness.live import ask
from harness.live_kernels import TOLERANCE_NS, assert_as_run, in_timeline
from harness.rig import need_null_gpu, one_runtime
from harness.waiting import wait_until

pytestmark = one_runtime


def test_each_piece_opens_alone_and_all_read_back_as_the_run(live, rocspan):
    # The GPU runs behind, so pieces fill up while their launches are in flight.
    step = "push:step timed:50:1:200000 push:inner simple:50:2:200000 pop pop "
    script = f"push:epoch malloc {step * 15} wait pop push:left-open\n"
    done = live("scripted", "--rotate", "20KB", "--flush-interval", "10ms", stdin=script)
    paths = pieces(live.folder)
    assert len(paths) >= 3
    assert f"{len(paths)} pieces" in done.stderr
    assert all(path.stat().st_size < 24_000 for path in paths)

    shown = []
    for path in paths:
        piece = excerpts.load(path)
        kernels = piece.of("kernel")
        assert all(kernel.track.number("GPU") == 0 for kernel in kernels)
        assert operations_by_range(piece)["step"] == len(kernels)
        assert not kernels or names(piece, "roctx")["epoch"] == 1
        shown += in_timeline(piece)
    alone = excerpts.load(rocspan.export(paths[1], name="alone.pftrace"))
    assert len(alone.of("kernel")) == len(alone.flows) > 0

    joined = excerpts.load(rocspan.export(*reversed(paths), paths[1], name="joined.pftrace"))
    assert len(joined.facts("rocspan_source")) == 1
    assert names(joined, "roctx") == {"epoch": 1, "step": 15, "inner": 15, "left-open": 1}
    assert operations_by_range(joined) == {"epoch": 1500, "step": 1500, "inner": 750}
    ran = live.rig.device().kernels
    assert_as_run(shown, ran)
    excerpts.assert_holds(joined, ran)


def test_only_the_newest_pieces_stay_and_no_file_of_anothers_is_removed(live):
    second = live.folder / "out.0002.pftrace"
    live.trace.write_text("an earlier trace")
    options = ["--rotate", "10KB", "--keep-pieces", "2", "--flush-interval", "10ms"]

    def fill_until(number):
        for _ in range(1000):
            if any(int(it.suffixes[0][1:]) >= number for it in live.folder.glob("out.0*.pftrace")):
                return
            ask(process, "timed:20:1 wait sleep:10")
        raise AssertionError(f"there is no piece {number}")

    with live.started(live.command("scripted", options)) as process:
        ask(process, "wait")
        live.trace.rename(live.folder / "moved")
        live.trace.write_text("another's")
        fill_until(6)
        done = live.finish(process)
    kept = sorted(live.folder.glob("out.0*.pftrace"))
    assert len(kept) == 2 and not second.exists() and "the last 2 of" in done.stderr
    assert live.trace.read_text() == "another's"
    assert (live.folder / "out.pftrace.~1~").read_text() == "an earlier trace"
    shown = [kernel for path in kept for kernel in in_timeline(timeline.load(path, arguments=True))]
    ran = live.rig.device().kernels
    assert abs(max(it.end for it in shown) - max(it.end for it in ran)) <= TOLERANCE_NS


def dumped(live, number):
    path = live.folder / f"out.dump{number}.pftrace"
    wait_until(f"{path.name} is written", path.exists)
    return path


def test_a_signal_dumps_the_last_seconds_and_the_program_goes_on(live):
    with live.started(live.command("scripted", ["--last", "4s"])) as process:
        ask(process, "push:epoch push:old timed:5:1 wait pop sleep:4500")
        asked = int(ask(process, "push:step timed:6:2 wait pop"))
        os.kill(process.pid, signal.SIGUSR2)
        first = dumped(live, 1)
        ask(process, "timed:7:3 wait")
        done = live.finish(process)
    assert done.status == 0
    assert "wrote out.dump1.pftrace" in done.stderr.replace(f"{live.folder}/", "")
    dump, end, ran = excerpts.load(first), excerpts.load(done.trace), live.rig.device().kernels
    assert operations_by_range(dump) == {"epoch": 6, "step": 6}
    assert "old" not in names(dump, "roctx")
    assert total(dump, "records_filtered") >= 10
    [epoch] = (item for item in dump.of("roctx") if item.name == "epoch")
    assert epoch.start < ran[0].start < asked < epoch.end
    excerpts.assert_holds(dump, labelled(ran, 2))
    assert (grids(end)[1], grids(end)[3]) == (0, 7)


def test_an_attachment_dumps_on_a_signal_too(live):
    with running(live, "dormant", "scripted") as target:
        ask(target.process, "wait")
        options = "--last", "1m", "--dump-signal", "sigusr1", "-o", live.trace
        with target.attached(*options) as attachment:
            ask(target.process, "timed:3:1 wait")
            attachment.rocspan.send_signal(signal.SIGUSR1)
            excerpts.assert_holds(excerpts.load(dumped(live, 1)), live.rig.device().kernels)


@pytest.mark.parametrize("how", ["segv", "kill"])
def test_the_last_seconds_are_written_when_the_program_dies(live, how):
    done = live(f"death {how} 20", "--last", "1m", status=None)
    assert done.status < 0
    found = excerpts.load(done.trace)
    assert {"dying", "last words"} <= set(names(found, "roctx"))
    excerpts.assert_holds(found, live.rig.device().kernels)


def test_a_worker_that_died_long_before_the_end_is_still_there(live):
    [worker] = live.program("scripted")
    command = ["sh", "-c", '"$0"; sleep 4.5', worker]
    # The SDK would not yet have reported the kernels.
    done = live.of("runtime")(command, "--last", "4s", stdin="timed:3:1 wait segv\n")
    excerpts.assert_holds(excerpts.load(done.trace), live.rig.device().kernels)


def test_a_range_that_is_slow_on_the_gpu_sets_off_a_dump(live):
    options = ["--last", "1m", "--dump-on-slow-range=^step:1s", "--dump-on-slow-range=a::b:1h"]
    with live.started(live.command("scripted", options)) as process:
        ask(process, "push:other timed:1:1 wait sleep:1100 pop push:a::b pop sleep:300")
        assert not list(live.folder.glob("*dump*"))
        ask(process, "push:step timed:2:2:600000000 pop wait")
        found = excerpts.load(dumped(live, 1))
        done = live.finish(process)
    assert 'the range "step" took' in done.stderr
    assert len(list(live.folder.glob("*dump*"))) == 1
    excerpts.assert_holds(found, live.rig.device().kernels)


def test_a_range_that_hangs_sets_off_a_dump_that_shows_the_launch(live):
    need_null_gpu("kernels that hang without harm")
    options = ["--last", "1s", "--dump-on-slow-range", "step:1500ms"]
    with live.started(live.command("scripted", options)) as process:
        ask(process, "timed:1:1 wait")
        ask(process, "push:step hang")
        found = excerpts.load(dumped(live, 1), unreported=1)
    assert [(call.name, work.category) for call, work in found.flows] == [
        ("hipLaunchKernel", "unreported")
    ]
    assert [item.name for item in found.of("roctx")] == ["step"]


def test_the_memory_bounds_what_is_held(live):
    options = "--last", "1h", "--last-memory", "200KB"
    done = live("scripted", *options, stdin="timed:2000:1 wait timed:20:2 wait\n")
    assert "raise --last-memory" in done.stderr
    found, ran = excerpts.load(done.trace), live.rig.device().kernels
    assert grids(found)[1] < 1000 and grids(found)[2] == 20
    excerpts.assert_holds(found, ran[-len(found.of("kernel")) :])
