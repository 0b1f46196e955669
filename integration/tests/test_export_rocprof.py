"""rocprof v1's database, JSON and table of kernels."""

import re
import sqlite3
from contextlib import closing

import pytest

from harness import timeline
from harness.corpus import cases
from harness.samples import sample

T = 7_000_000_000_000


def links(found):
    return sorted((call.name, call.start, work.start, work.end) for call, work in found.flows)


@pytest.mark.parametrize("name", ["rocprof.sql", "rocprof.json"])
def test_calls_work_and_ranges(rocspan, tmp_path, name):
    recording = sample(name, tmp_path)
    found = timeline.load(rocspan.export(recording), arguments=True)
    assert links(found) == [
        ("hipLaunchKernel", T + 140031, T + 500047, T + 600053),
        ("hipLaunchKernel", T + 410041, T + 610059, T + 810061),
        ("hipMemcpyAsync", T + 110023, T + 135067, T + 185071),
    ]
    grids = [(it.arguments["grid_x"], it.arguments["grid_y"]) for it in found.of("kernel")]
    assert grids == [(256, 2), (512, 1)]
    assert found.of("copy")[0].arguments["bytes"] == 1024
    assert found.of("hsa")[0].arguments["args.arg1"] == 17
    assert [(it.name, it.end - it.start) for it in found.of("roctx")] == [
        ("step", 300004),
        ("done", 0),
    ]
    [step] = rocspan.summary(recording)["ranges"]
    assert step["gpu_ns"] == 100006 + 50004
    assert not rocspan.doubts(recording)


def test_the_labels_that_a_later_run_appends_change_nothing(rocspan, tmp_path):
    trace = sample("rocprof.json", tmp_path)
    trace.write_text(trace.read_text() + ',{"args":{"name":"COPY"},"ph":"M","pid":1}\n' * 2)
    assert len(timeline.load(rocspan.export(trace)).flows) == 3


def test_a_range_may_be_called_as_a_copy_is(rocspan, tmp_path):
    then = "UPDATE rocTX SET Name = 'FillBuffer'"
    found = timeline.load(rocspan.export(sample("rocprof.sql", tmp_path, then)))
    assert (len(found.of("roctx")), len(found.of("copy"))) == (2, 1)


def test_a_run_in_both_forms_counts_once(rocspan, tmp_path):
    for name in ("rocprof.sql", "rocprof.json"):
        sample(name, tmp_path / "run")
    found = timeline.load(rocspan.export(tmp_path / "run"))
    assert (len(found.of("kernel")), len(found.of("hip")), len(found.flows)) == (2, 3, 3)


@pytest.mark.parametrize("timed", [True, False], ids=["with times", "without"])
def test_the_table_of_kernels(rocspan, tmp_path, timed):
    table = sample("rocprof.csv", tmp_path)
    if not timed:
        table.write_text(re.sub(r"(?m)(,[^,]+?){5}$", "", table.read_text()))
    found = timeline.load(rocspan.export(table), arguments=True)
    scale, fill = found.of("kernel" if timed else "untimed_kernel")
    assert (scale.full_name, fill.name) == ("scale(float*, int)", "fill")
    assert [it.end - it.start for it in (scale, fill)] == ([100006, 200002] if timed else [0, 0])
    expected = {"grid_x": 512, "lds_bytes": 128, "counters.SQ_WAVES": 8}
    assert (expected | {"counters.VALUBusy": 24.0625}).items() <= scale.arguments.items()
    assert [it for it in fill.arguments if it.startswith("counters.")] == ["counters.SQ_WAVES"]


@pytest.mark.parametrize(("call_id", "copy_id"), [(9, 9), (3, 0)], ids=["new", "old"])
def test_what_was_traced_through_hsa(rocspan, tmp_path, call_id, copy_id):
    """Old releases count HIP's calls, HSA's and its copies each by themselves."""
    then = f"""
        DROP TABLE OPS; DROP TABLE COPY; DROP TABLE KERN;
        CREATE TABLE KERN ("Index", KernelName, "gpu-id", pid, tid, DispatchNs, BeginNs, EndNs);
        INSERT INTO KERN
        VALUES (0, '"scale.kd"', 2, 70, 70, {T + 145000}, {T + 500047}, {T + 600053});
        CREATE TABLE COPY (BeginNs, EndNs, Name, pid, tid, "Index");
        INSERT INTO COPY VALUES ({T + 155067}, {T + 185071}, 'async-copy', 70, 70, {copy_id});
        INSERT INTO HSA VALUES
            ({T + 145000}, {T + 145000}, 70, 70, 'hsa_dispatch', '', 2, '', 3, 70),
            ({T + 120000}, {T + 125000}, 70, 70, 'hsa_amd_memory_async_copy', '(1) = 0',
                {call_id}, '', 3, 70);
    """
    found = timeline.load(rocspan.export(sample("rocprof.sql", tmp_path, then)))
    assert [it[:3] for it in links(found)] == [
        ("hipLaunchKernel", T + 140031, T + 500047),
        ("hipMemcpyAsync", T + 110023, T + 155067),
    ]
    assert len({it.track.path[-2] for it in found.of("kernel", "copy")}) == 1


@cases("roctracer-text/*/results.db", "roctracer-text/*/results.json")
def test_a_real_run(rocspan, corpus, case):
    with closing(sqlite3.connect(f"file:{(corpus / case).with_suffix('.db')}?immutable=1")) as db:
        # Its JSON has no flows to copies. Work that starts before its call gets none from us.
        work = "(select * from OPS union all select * from COPY)" if case[-2:] == "db" else "OPS"
        expected = db.execute(
            f"""select c.Name, c.BeginNs, w.BeginNs, w.EndNs from {work} w
            join HIP c using ("Index") where w.BeginNs >= c.BeginNs"""
        ).fetchall()
        [calls] = db.execute("select (select count(*) from HIP) + count(*) from HSA").fetchone()
    found = timeline.load(rocspan.export(corpus / case))
    assert links(found) == sorted(expected)
    assert len(found.of("hip", "hsa")) == calls
