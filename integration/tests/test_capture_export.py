"""Filters and rotation on recordings that are made to measure."""

from harness import excerpts, synthetic
from harness.excerpts import names, pieces


def test_a_time_window_counts_from_the_earliest_process(tmp_path, rocspan):
    for pid, first in ((100, 5000), (200, 1000)):
        run = synthetic.Run(pid)
        for number, start in enumerate(range(first, 9000, 1000), 1):
            run.call(number, start, start + 10)
        run.write(tmp_path / "in")
    rocspan("export", "in", "-o", "out.pftrace", "--time-window", "4500ns:5500ns")
    assert [call.start for call in excerpts.load(tmp_path / "out.pftrace").of("hip")] == [6000] * 2


def test_an_export_in_pieces_reads_back_as_it_would_whole(tmp_path, rocspan):
    for pid in (100, 200):
        run = synthetic.Run(pid)
        run.range(1, 500, 10**9, "epoch")
        run.range(2, 600, 700, "long over", tid=pid + 1)
        for number in range(10, 3000, 2):
            start = number * 1000 + number * number % 97 + pid
            run.range(number, start, start + 900, f"step {number}")
            run.call(number + 1, start + 10, start + 50)
            run.kernel(number + 1, start + 5000, start + 5500)
        run.write(tmp_path / "in")
    whole = excerpts.load(rocspan.export(tmp_path / "in", name="whole.pftrace"))
    rocspan("export", "in", "-o", "out.pftrace", "--rotate", "40kb")
    paths = pieces(tmp_path)
    assert len(paths) >= 3
    assert all(path.stat().st_size <= 40_000 for path in paths)
    joined = excerpts.load(rocspan.export(*paths, name="joined.pftrace"))
    assert excerpts.content(joined) == excerpts.content(whole)
    later = excerpts.load(rocspan.export(*paths[1:], name="later.pftrace"))
    assert [names(later, "roctx")[name] for name in ("epoch", "long over")] == [2, 1]
