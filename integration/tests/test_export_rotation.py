"""`--rotate` and `--keep-pieces` on recordings."""

from harness.excerpts import pieces
from harness.synthetic import Run


def test_an_export_keeps_its_last_pieces(rocspan, tmp_path):
    run = Run()
    for n in range(1, 3001):
        run.call(n, n * n, n * n + 1)
        run.kernel(n, n * n + 1, n * n + 2)
    args = ["export", run.write(tmp_path / "in"), "--rotate", "10KB"]
    for name in ("all", "last"):
        (rocspan.folder / name).mkdir()
    rocspan(*args, "-o", "all/out.pftrace")
    (rocspan.folder / "last/out.pftrace").write_text("an earlier trace")
    rocspan(*args, "-o", "last/out.pftrace", "--keep-pieces", "2")
    every = pieces(rocspan.folder / "all")
    found = {it.name: it.read_bytes() for it in (rocspan.folder / "last").iterdir()}
    assert found.pop("out.pftrace.~1~") == b"an earlier trace"
    assert len(every) > 3 and found == {it.name: it.read_bytes() for it in every[-2:]}
    for wrong in (["--keep-pieces", "2"], ["--rotate", "1MB", "--keep-pieces", "0"]):
        assert rocspan("export", tmp_path / "in", *wrong, check=False).returncode == 2


def test_pieces_grow_no_faster_than_the_ranges_that_are_open(rocspan, tmp_path):
    def size(depth):
        run, folder = Run(), rocspan.folder / str(depth)
        for n in range(1, depth + 1):
            run.range(n, n * n, 10**9 - n * n, f"level {n}")
        folder.mkdir()
        recording = run.write(tmp_path / f"in{depth}")
        rocspan("export", recording, "--rotate", "10KB", "-o", folder / "out.pftrace")
        assert rocspan.summary(*pieces(folder))["ranges"] == rocspan.summary(recording)["ranges"]
        return sum(path.stat().st_size for path in pieces(folder))

    assert size(4000) < 6 * size(1000)
