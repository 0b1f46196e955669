"""In a folder nothing counts twice, and runs are not joined by accident."""

import gzip
import shutil

import pytest

from harness import timeline
from harness.exactness import assert_exact
from harness.places import EXAMPLE
from harness.samples import SAMPLES, sample
from harness.synthetic import Run


def launches(ids, pid=100, offset=0, calls=True):
    run = Run(pid)
    for id in ids:
        if calls:
            run.call(id, 1000 * id, 1000 * id + 5)
        run.kernel(id, 1000 * id + 10 + offset, 1000 * id + 500 + offset)
    return run


@pytest.mark.parametrize("name", ["rocprofv3.json", "kineto.json", "roctracer.txt", "rpd.sql"])
def test_the_same_file_under_two_names(rocspan, tmp_path, name):
    first = sample(name, tmp_path / "in")
    first.with_name("copy.gz").write_bytes(gzip.compress(first.read_bytes()))
    assert_exact(rocspan.export(first.parent), first)


def test_one_run_in_every_format_that_we_write(rocspan, tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "in")
    rocspan("export", EXAMPLE, "-d", folder, "-o", "ours", "--output-format", "csv", "json")
    assert_exact(rocspan.export(folder, rocspan.export(EXAMPLE, name="a.pftrace")), EXAMPLE)


@pytest.mark.parametrize("name", ["kineto.json", "roctracer.txt"])
def test_ranges_without_ids_in_every_format_that_we_write(rocspan, tmp_path, name):
    first = sample(name, tmp_path / "in")
    rocspan("export", first, "-d", first.parent, "-o", "ours", "--output-format", "csv", "json")
    whole, alone = (timeline.load(rocspan.export(it)) for it in (first.parent, first))
    for category in ["hip", "roctx", "kernel", "copy"]:
        assert len(whole.of(category)) == len(alone.of(category)) > 0


@pytest.mark.parametrize(
    "parts",
    [
        pytest.param([range(1, 101), range(40, 45)], id="an excerpt"),
        pytest.param([range(1, 71), range(41, 101)], id="two windows"),
        pytest.param([[1, 100], range(1, 101)], id="filtered rows"),
    ],
)
def test_parts_of_one_run_make_the_whole(rocspan, tmp_path, parts):
    for number, ids in enumerate(parts):
        launches(ids).write(tmp_path / "in" / str(number))
    whole = launches(range(1, 101)).write(tmp_path / "whole")
    assert len(assert_exact(rocspan.export(tmp_path / "in"), whole).facts("pid")) == 1


def test_kernels_from_one_format_meet_their_calls_from_another(rocspan, tmp_path):
    kernels = rocspan.export(EXAMPLE / "runtime_kernel_trace.csv", name="kernels.pftrace")
    assert_exact(rocspan.export(kernels, EXAMPLE), EXAMPLE)


def test_ranks_whose_kernels_coincide_now_and_then(rocspan, tmp_path):
    for rank in range(2):
        run = launches(range(1, 50), offset=rank, calls=False)
        run.kernel(50, 90_000, 91_000)
        run.write(tmp_path / "in" / str(rank))
    assert len(assert_exact(rocspan.export(tmp_path / "in"), tmp_path / "in").of("kernel")) == 100


def test_two_roctracer_runs_with_one_pid(rocspan, tmp_path):
    lines = (SAMPLES / "roctracer.txt").read_text().splitlines(keepends=True)
    (folder := tmp_path / "in").mkdir()
    for run, time in enumerate(["6000000000", "6009000000"]):
        for name, part in [("host", lines[:-2]), ("work", lines[-2:])]:
            (folder / f"{name}{run}.txt").write_text("".join(part).replace("6000000000", time))
    found = timeline.load(rocspan.export(folder))
    assert len({work.track.process for _, work in found.flows}) == 2
    assert [work.start - call.start for call, work in found.flows] == [50, 140] * 2


def test_a_merged_pytorch_trace_beside_its_collectives(rocspan, corpus):
    found = timeline.load(rocspan.export(corpus / "kineto/four-ranks-merged"))
    assert sorted(found.facts("properties.rank")) == [0, 1, 2, 3]
    assert len(found.of("kernel")) == 12_381


@pytest.mark.parametrize("output", [["-o", "out.pftrace"], []], ids=["named", "by default"])
def test_a_folder_is_exported_into_itself_twice(rocspan, tmp_path, output):
    launches([1, 2]).write(tmp_path)
    rocspan("export", ".", *output)
    # The program is profiled again, so the first export is of a run that is gone.
    launches([7, 8, 9]).write(tmp_path)
    assert "earlier export" in rocspan("export", ".", *output).stderr
    newest = max(tmp_path.glob("*.pftrace"), key=lambda file: file.stat().st_mtime_ns)
    assert_exact(newest, tmp_path)


def test_a_folder_of_exports_is_merged_into_itself_twice(rocspan, tmp_path):
    runs = [launches([pid], pid).write(tmp_path / ".runs" / str(pid)) for pid in (1, 2)]
    for run in runs:
        rocspan.export(run, name=f"{run.name}.pftrace")
    for _ in range(2):
        assert_exact(rocspan.export(tmp_path, name="all.pftrace"), *runs)


def test_a_recorded_trace_in_the_folder_is_not_replaced(rocspan, tmp_path):
    launches([1]).write(tmp_path)
    recorded = sample("format-1.pftrace", tmp_path)
    done = rocspan("export", ".", "-o", recorded.name, check=False)
    assert "also an input" in done.stderr
    assert recorded.read_bytes() == (SAMPLES / recorded.name).read_bytes()
