"""`-f rocpd` writes the database that rocprofv3 would have."""

import os
import shutil
import signal
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from harness import reference
from harness.attach import running
from harness.command import binary
from harness.exactness import assert_exact
from harness.live import ask, hear
from harness.live_kernels import assert_as_run, in_timeline
from harness.places import EXAMPLE
from harness.reference import rocpd
from harness.rig import need_null_gpu, one_runtime
from harness.samples import sample
from harness.synthetic import Run
from harness.timeline import load
from harness.waiting import wait_until

AGENT = "agent_abs_index agent_log_index agent_type_index agent_type"
# Each view's columns that any input gives, and then those that CSV lacks.
VIEWS = {
    "kernels": (
        f"""category region name pid tid {AGENT} kernel_id dispatch_id stream_id queue_id start end
        duration grid_x grid_y grid_z workgroup_x workgroup_y workgroup_z scratch_size vgpr_count
        accum_vgpr_count sgpr_count stack_id parent_stack_id corr_id""",
        "lds_size",
    ),
    "memory_copies": (
        """category name pid tid start end duration stream_id src_device dst_device stack_id
        src_agent_abs_index src_agent_type dst_agent_abs_index dst_agent_type""",
        "size",
    ),
    "regions": ("category pid tid start end duration stack_id corr_id extdata", "name"),
    "samples": ("category name pid tid timestamp stack_id extdata", ""),
    "memory_allocations": ("category type level start end size", ""),
    "scratch_memory": ("operation agent_abs_index queue_id tid alloc_flags start end size", ""),
    "top_kernels": ("name total_calls total_duration average percentage", ""),
    "busy": ("agent_id type GpuTime WallTime Busy", ""),
}


def write(rocspan, *inputs, check=True):
    done = rocspan("export", *inputs, "-d", "out", "-o", "app", "-f", "rocpd", check=check)
    return rocspan.folder / "out/app_results.db", done


def select(database, sql):
    with rocpd.connect(database) as db:
        return db.execute(sql).fetchall()


def views(database):
    """The columns of each, in their order."""
    names = select(database, "select name from sqlite_master where type = 'view'")
    columns = "select lower(name) from pragma_table_info('{}')"
    return {name: select(database, columns.format(name)) for (name,) in names}


def command(live, options, program):
    words = binary(), "run", "-o", "app", "-f", "rocpd", *options.split(), "--"
    return [str(word) for word in (*words, *live.program(program))]


@pytest.mark.parametrize("run", ["runtime", "sys"])
@pytest.mark.parametrize("form", ["csv", "json", "db"])
def test_the_views_give_what_rocprofv3s_own_do(rocspan, corpus, run, form):
    folder = corpus / f"same-run/{run}-trace"
    theirs = folder / f"{run}_results.db"
    ours, _ = write(rocspan, *folder.glob(f"*.{form}"))
    asked = [
        (view, f"{always} {'' if form == 'csv' else more}".split(), "true")
        for view, (always, more) in VIEWS.items()
    ]
    asked.append(("regions", ["name", "start", "stack_id"], "category not like 'MARKER%'"))
    asked.append(("regions", ["parent_stack_id", "stack_id"], "name = 'hipLaunchKernel'"))
    for view, columns, condition in asked:
        sql = f"select [{'], ['.join(columns)}] from {view} where {condition}"
        expected, found = Counter(select(theirs, sql)), Counter(select(ours, sql))
        assert expected and (found - expected, expected - found) == ({}, {}), view
    if form != "csv":
        sql = "select stack_id, arg_position, arg_name, arg_value from events_args order by 1, 2"
        assert select(ours, sql) == select(theirs, sql) != []
    assert views(theirs).items() <= views(ours).items()
    assert b"CANARY" not in ours.read_bytes()
    assert_exact(rocspan.export(ours), theirs)


def test_the_example_is_in_the_views_and_comes_back(rocspan):
    database, _ = write(rocspan, EXAMPLE)
    assert os.listdir(database.parent) == [database.name]
    assert database.stat().st_mode & 0o777 == 0o600
    assert select(database, "pragma integrity_check") == [("ok",)]
    for view in views(database):
        select(database, f"select * from {view}")
    trace = rocspan.export(database)
    assert_exact(trace, EXAMPLE)
    assert_exact(trace, database)
    assert not rocspan.doubts(database)


def test_text_stays_text_and_what_is_unknown_is_null(rocspan, tmp_path):
    run, text = Run(), """'); drop table x; -- {"größe": 1}\\"""
    run.range(1, 100, 900, text)
    run.call(2, 200, 300)
    run.kernel(2, 400, 500, text)
    run.copy(3, 600, 700)
    database, _ = write(rocspan, run.write(tmp_path / "in"))
    message = "select json_extract(extdata, '$.message') from regions where stack_id = 1"
    assert select(database, message) == select(database, "select name from kernels") == [(text,)]
    assert select(database, "select size, src_address from memory_copies") == [(None, None)]


def test_rocprofv3s_options_change_the_names(rocspan, tmp_path):
    run = Run()
    run.range(1, 100, 900, "step")
    run.call(2, 200, 300)
    run.kernel(2, 400, 500, "_ZN4demo5scaleEPfj")
    database, _ = write(rocspan, run.write(tmp_path / "in"), "-T", "--kernel-rename")
    assert select(database, "select name, region from kernels") == [("scale", "step")]


def test_a_symbols_truncated_name_is_the_one_that_tracelens_shows(rocspan, tmp_path):
    run = Run()
    run.kernel(1, 400, 500, "gemm")
    rocspan("export", run.write(tmp_path / "in"), "-o", "app", "-f", "rocpd", "json")
    sql = "select display_name, truncated_kernel_name from kernel_symbols"
    assert select(tmp_path / "app_results.db", sql) == [("gemm", "gemm.kd")]
    assert '"truncated_kernel_name":"gemm.kd"' in (tmp_path / "app_results.json").read_text()


def test_counters_are_in_their_view(rocspan, tmp_path):
    source = sample("rocprofv3.json", tmp_path / "in")
    database, done = write(rocspan, source)
    assert "no place for PC samples" in done.stderr
    assert select(database, "select count(*) from counters_collection where value > 0") != [(0,)]
    assert rocspan.summary(database)["counters"] == rocspan.summary(source)["counters"] != []


def test_each_process_has_its_own(rocspan, tmp_path):
    for pid in (100, 200):
        run = Run(pid)
        run.call(1, 1000 + pid, 2000)
        run.kernel(1, 3000 + pid, 4000)
        run.write(tmp_path / "in")
    first, done = write(rocspan, "in")
    assert "2 processes were given one name" in done.stderr
    second = first.with_name("app_200_results.db")
    assert [select(it, "select pid from kernels") for it in (first, second)] == [[(100,)], [(200,)]]
    assert select(first, "select guid from kernels") != select(second, "select guid from kernels")
    assert_exact(rocspan.export(first.parent), tmp_path / "in")


def test_an_export_replaces_only_an_export(rocspan, tmp_path):
    recorded = sample("rocpd.sql", tmp_path / "in")
    (out := tmp_path / "out").mkdir()
    shutil.copy(recorded, out / "app_results.db")
    assert "is also an input" in write(rocspan, out, check=False)[1].stderr
    assert "app_results.db.~1~" in write(rocspan, EXAMPLE)[1].stderr
    write(rocspan, EXAMPLE)
    assert sorted(os.listdir(out)) == ["app_results.db", "app_results.db.~1~"]
    assert (out / "app_results.db.~1~").read_bytes() == recorded.read_bytes()


def test_a_live_run(live, rocspan):
    with live.started(command(live, "--sys-trace", "streams")) as process:
        assert live.finish(process).status == 0
    (database,) = live.folder.iterdir()
    assert database.name == "app_results.db" and not rocspan.doubts(database)
    found = assert_exact(rocspan.export(database), database, arguments=True)
    assert_as_run(in_timeline(found), live.rig.device().kernels)


@one_runtime
def test_an_attachment(live):
    with running(live, "dormant", "on_demand") as target:
        ask(target.process, 1)
        with target.attached("-o", "app", "-f", "rocpd") as attachment:
            ask(target.process, 10)
            attachment.detach()
    database = live.folder / "app_results.db"
    assert len(reference.read(database).flows) == 10
    assert select(database, "select * from lost_records") == []


@one_runtime
def test_it_outlives_a_kill_of_rocspan_and_says_so(live, rocspan):
    need_null_gpu("a kernel that never ends")
    database = live.folder / "app_results.db"

    def kernels():
        try:
            with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as db:
                return db.execute("select count(*) from kernels").fetchone()[0]
        except sqlite3.OperationalError:
            return 0

    with live.started(command(live, "", "hung")) as process:
        assert hear(process) == "waiting"
        wait_until("another program sees the kernels", lambda: kernels() >= 3)
        process.send_signal(signal.SIGKILL)
        process.wait()
    assert "rocspan was killed" in rocspan.doubts(database)
    assert len(load(rocspan.export(database)).of("kernel")) == 3

    # Its log must not be played into the next database of that name.
    with live.started(command(live, "", "launch_loop 10")) as process:
        assert live.finish(process).status == 0
    assert not rocspan.doubts(database)
    assert len(reference.read(database).flows) >= 10
    earlier = rocspan.export(database.with_name("app_results.db.~1~"), name="earlier.pftrace")
    assert len(load(earlier).of("kernel")) == 3
