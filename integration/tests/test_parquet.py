"""Parquet files, as DuckDB reads them."""

import json
import os
import re
import resource
import signal
import stat
import subprocess
from contextlib import suppress

import duckdb
import pytest

from harness.attach import serving
from harness.command import binary
from harness.live import ask
from harness.places import ROOT
from harness.rig import one_runtime
from harness.synthetic import Run
from harness.waiting import wait_until

EXAMPLE = ROOT / "examples/recording"
GROUP_ROWS = 1 << 16


def query(file, sql):
    """`ops` is the file."""
    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as database:
        database.read_parquet(str(file)).create_view("ops")
        return database.execute(sql).fetchall()


def count(file):
    return query(file, "select count(name) from ops")[0][0]


def account(file):
    facts = query(file, f"select decode(key), decode(value) from parquet_kv_metadata('{file}')")
    return json.loads(dict(facts)["rocspan.account"])


def assert_agrees_with_summary(file, rocspan, recording):
    summary = json.loads(rocspan("summary", "--json", recording).stdout)
    totals = "select name, count(*), coalesce(sum(duration_ns), 0) from ops"
    for kind, table in [("kernel", "kernels"), ("copy", "copies")]:
        found = query(file, f"{totals} where kind = '{kind}' group by all")
        assert set(found) == {(it["name"], it["calls"], it["total_ns"]) for it in summary[table]}
    sizes = query(file, "select name, sum(bytes) from ops where kind = 'copy' group by all")
    assert dict(sizes) == {it["name"]: it.get("bytes") for it in summary["copies"]}
    steps = """select rank, step_kind, count(distinct step_id), sum(duration_ns) from ops
        where step is not null group by all"""
    assert set(query(file, steps)) == {
        (it.get("rank"), it["name"], it["count"], it["gpu_ns"]) for it in summary["steps"]
    }
    assert set(query(file, "select distinct pid, 'GPU ' || gpu from ops where gpu >= 0")) == {
        (it["pid"], it["gpu"]) for it in summary["gpus"]
    }
    assert account(file)["records_out"] == summary["trust"]["records"]
    assert account(file)["complete"]
    return summary


def test_four_ranks_add_up_to_the_summary(rocspan, corpus):
    recording = corpus / "kineto/four-ranks-merged"
    file = rocspan.export(recording, name="job.parquet")
    summary = assert_agrees_with_summary(file, rocspan, recording)
    assert len({it["rank"] for it in summary["steps"]}) == 4
    assert summary["kernels"]
    assert summary["copies"]
    shapes = "select distinct operator, input_dims, input_types from ops where operator is not null"
    assert set(query(file, shapes)) == {
        (operator["name"], it.get("input_dims"), it.get("input_types"))
        for operator in summary["operators"]
        for it in operator["shapes"]
    }


def test_every_column_of_a_kernel_and_of_a_copy(rocspan, tmp_path):
    run = Run()
    run.range(9, 50, 900, "load")
    run.range(8, 950, 990, "save")
    run.call(1, 100, 110, tid=100)
    run.kernel(1, 130, 170, "_Z5scalePf", gpu=1, stream=0)
    run.copy(2, 200, 260)
    recording = run.write(tmp_path / "in")
    rocspan("export", recording, "-o", "out.parquet", "--start-time", "2026-01-01T00:00:00Z")
    file = tmp_path / "out.parquet"
    columns = query(file, "select column_name, column_type from (describe ops)")
    assert {kind for _, kind in columns} == {"BIGINT", "VARCHAR"}
    kernel, copy = (
        {name: value for (name, _), value in zip(columns, row, strict=True) if value is not None}
        for row in query(file, "select * from ops order by start_ns")
    )
    both = {"pid": 100, "process_id": kernel["process_id"]}
    epoch = 1_767_225_600 * 10**9 - 50
    assert kernel == both | {
        **{"gpu": 1, "agent": 2, "stream": 0, "queue": 1, "kind": "kernel", "activity": "compute"},
        **{"name": "scale(float*)", "short_name": "scale", "annotation": "load"},
        **{"start_ns": 130, "end_ns": 170, "duration_ns": 40, "start_unix_ns": epoch + 130},
        **{"correlation_id": 1, "launch": "hipLaunchKernel", "thread": 100},
        **{"launch_start_ns": 100, "launch_end_ns": 110, "launch_delay_ns": 30},
        **{"grid_x": 1024, "grid_y": 8, "grid_z": 3, "lds_bytes": 0, "scratch_bytes": 0},
        **{"workgroup_x": 64, "workgroup_y": 2, "workgroup_z": 1},
    }
    assert copy == both | {
        **{"gpu": 0, "agent": 1, "stream": 1, "kind": "copy", "activity": "copy"},
        **{"name": "Copy host to device", "short_name": "Copy host to device", "correlation_id": 2},
        **{"start_ns": 200, "end_ns": 260, "duration_ns": 60, "start_unix_ns": epoch + 200},
    }
    manual = (ROOT / "docs/parquet.md").read_text()
    assert [name for name, _ in columns if f"`{name}`" not in manual] == []


def test_times_that_are_unknown_or_cannot_be_true_are_null(rocspan, tmp_path):
    run = Run()
    run.kernel(1, 0, 170)
    run.kernel(2, 300, 200)
    file = rocspan.export(run.write(tmp_path / "in"), name="out.parquet")
    times = "select start_ns, end_ns, duration_ns, start_unix_ns, damage from ops order by end_ns"
    assert query(file, times) == [
        (None, 170, None, None, "has no start time"),
        (300, 200, None, None, "ends before it starts"),
    ]
    assert account(file)["damaged"] == 2


def test_a_kernel_without_times_has_a_row(rocspan, tmp_path):
    run = Run()
    run.kernel(1, 100, 200)
    run.counter(1, "SQ_WAVES", 4, timed=False)
    del run.tables["kernel_trace"]
    file = rocspan.export(run.write(tmp_path / "in"), name="out.parquet")
    found = query(file, "select name, start_ns, end_ns, duration_ns from ops")
    assert found == [("scale", None, None, None)]


def test_numbers_beyond_a_signed_integer(rocspan, tmp_path):
    run = Run()
    run.kernel(2**64 - 2, 100, 200)
    run.tables["kernel_trace"][0]["Grid_Size_X"] = 2**63
    done = rocspan("export", run.write(tmp_path / "in"), "-o", "out.parquet")
    assert "has null for numbers of 2^63 or more: 1" in done.stderr
    assert query(tmp_path / "out.parquet", "select correlation_id, grid_x from ops") == [(-2, None)]
    assert account(tmp_path / "out.parquet")["numbers_too_large"] == 1


def test_hostile_names(rocspan, tmp_path):
    names = ['a,"b"\nc', "'; drop table ops; --", "核🙂\x1b[31m", "_Zbroken", "PAR1", "é" * 30_000]
    run = Run()
    for id, name in enumerate(names, 1):
        run.range(100 + id, id * 100, id * 100 + 50, name)
        run.call(id, id * 100 + 10, id * 100 + 20)
        run.kernel(id, id * 100 + 30, id * 100 + 40, name)
    file = rocspan.export(run.write(tmp_path / "in"), name="out.parquet")
    found = query(file, "select name, annotation from ops order by start_ns")
    assert found == [(name, name) for name in names]


def test_the_first_step_is_one_whatever_it_is_called(rocspan, tmp_path):
    run = Run()
    for id, name in enumerate(["load", "decode", "decode", "decode"], 1):
        run.range(100 + id, id * 1000, id * 1000 + 900, name)
        run.range(200 + id, id * 1000 + 5, id * 1000 + 50, f"inside {name}")
        run.call(id, id * 1000 + 10, id * 1000 + 20)
        run.kernel(id, id * 1000 + 30, id * 1000 + 40 + id)
    recording = run.write(tmp_path / "in")
    file = rocspan.export(recording, name="out.parquet")
    found = query(file, "select step, annotation from ops order by start_ns")
    assert found == [(None, "inside load"), *[("decode", "inside decode")] * 3]
    assert_agrees_with_summary(file, rocspan, recording)


def test_several_row_groups_and_rows_that_cannot_wait_for_their_step(rocspan, tmp_path):
    run, kernels = Run(), GROUP_ROWS + 1000
    run.range(10**6, 1, 10**9, "main")
    for id in range(1, kernels + 1):
        run.call(id, id * 100, id * 100 + 10)
        run.kernel(id, id * 100 + 20, id * 100 + 27, f"kernel_{id % 3}")
    file = tmp_path / "out.parquet"
    done = rocspan("export", run.write(tmp_path / "in"), "-o", file)
    guessed = account(file)["steps_guessed"]
    assert f"has null for steps that were not known in time: {guessed:,}" in done.stderr
    sums = "select count(distinct correlation_id), sum(duration_ns), count(step) from ops"
    assert query(file, f"{sums} where name = 'kernel_' || correlation_id % 3") == [
        (kernels, 7 * kernels, kernels - guessed)
    ]
    assert query(file, f"select num_row_groups from parquet_file_metadata('{file}')") == [(2,)]


def test_the_account_names_filters_and_gaps(rocspan, tmp_path):
    rocspan("export", EXAMPLE, "-o", "none.parquet", "--kernel-include-regex", "no such kernel")
    file = tmp_path / "none.parquet"
    assert query(file, "select * from ops where kind = 'kernel'") == []
    found = account(file)
    assert found["records_in"] - found["records_out"] == found["records_filtered"] >= 36
    assert "no such kernel" in found["filters"][0]

    cut = rocspan.export(EXAMPLE)
    cut.write_bytes(cut.read_bytes()[:-3])
    rocspan("export", cut, "-o", "cut.parquet", check=False)
    assert "cut off" in account(tmp_path / "cut.parquet")["missing"][0]


def test_it_is_an_output_and_no_input(rocspan, tmp_path):
    run = Run()
    run.kernel(1, 100, 200)
    recording = run.write(tmp_path / "in")
    for _ in range(2):
        done = rocspan("export", recording, "-o", "in/out.PARQUET", "-o", "out.pftrace")
        assert "skipped" not in done.stderr
    file = recording / "out.PARQUET"
    assert count(file) == 1
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "a Parquet table, and not a recording" in rocspan("summary", file, check=False).stderr
    disguised = (tmp_path / "out.pftrace").rename(tmp_path / "trace.parquet")
    assert "also an input" in rocspan("export", disguised, "-o", disguised, check=False).stderr


@pytest.mark.parametrize("others", [[], ["-o", "out.pftrace"]])
@pytest.mark.parametrize("option", ["--rotate=10MB", "--last=1s"])
def test_it_is_neither_rotated_nor_held(rocspan, tmp_path, option, others):
    done = rocspan("run", "-o", "out.parquet", *others, option, "--", "true", check=False)
    assert done.returncode != 0
    assert "is for Perfetto files" in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_failed_export_says_so_and_keeps_the_earlier_file(tmp_path):
    (tmp_path / "out.parquet").write_text("earlier")
    limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 4; exec "$@"', "sh", binary()]
    export = [*limited, "export", EXAMPLE, "-o", "out.parquet"]
    done = subprocess.run(export, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode != 0
    assert re.search(
        r"cannot write out.parquet: .*; [1-9]\d* records were not written", done.stderr
    )
    assert (tmp_path / "out.parquet").read_text() == "earlier"


def test_a_live_run(live, rocspan):
    script = "push:decode timed:4:1 copy wait pop\n" * 3
    done = live("scripted", "-o", "out.parquet", stdin=script)
    file = live.folder / "out.parquet"
    assert_agrees_with_summary(file, rocspan, done.trace)
    kernels = "select count(launch), count(start_unix_ns) from ops where kind = 'kernel'"
    assert query(file, kernels) == [(len(live.rig.device().kernels),) * 2]
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


@one_runtime
def test_ranks_keep_the_ending_and_a_live_file_is_never_replaced(live, rocspan):
    names = ["-o", "a.Parquet", "-o", "b-%rank%.parquet"]
    live("launch_loop 10", *names, env={"RANK": "3", "WORLD_SIZE": "4"})
    [file] = live.folder.glob("a*3.Parquet")
    for each in (file, live.folder / "b-3.parquet"):
        assert query(each, "select distinct rank from ops") == [(3,)]
    recorded = file.read_bytes()
    for _ in range(2):
        rocspan("export", EXAMPLE, "-o", file)
    assert [it.read_bytes() for it in live.folder.glob("*~")] == [recorded]


@one_runtime
def test_paused_time_is_in_the_account(live, rocspan):
    options = ["-o", "out.parquet", "--collection-period", "1000:1:1"]
    done = live("launch_loop 10", *options)
    trust = json.loads(rocspan("summary", "--json", done.trace).stdout)["trust"]
    assert account(live.folder / "out.parquet")["paused_ns"] == trust["paused_ns"] > 0
    assert count(live.folder / "out.parquet") == 0


def has_rows(file, least):
    # Its footer may be being replaced.
    with suppress(duckdb.Error):
        return count(file) >= least


@one_runtime
def test_a_killed_run_opens_up_to_its_last_row_group(live):
    file = live.folder / "out.parquet"
    with live.started(live.command("scripted", ["-o", file])) as process:
        for rows in (5, 10):
            ask(process, "timed:5:1 wait")
            wait_until("the rows are written", lambda rows=rows: has_rows(file, rows))
        os.killpg(process.pid, signal.SIGKILL)
    assert query(file, "select count(*) from ops where name like 'timed%'") == [(10,)]
    assert not account(file)["complete"]


@one_runtime
def test_a_live_file_that_cannot_grow_keeps_its_rows(live):
    file = live.folder / "out.parquet"
    with live.started(live.command("scripted", ["-o", file])) as process:
        ask(process, "timed:5:1 wait")
        wait_until("the rows are written", lambda: has_rows(file, 5))
        rows, limit = count(file), file.stat().st_size + 100
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (limit, limit))
        done = live.finish(process, "timed:7:1 wait\n")
    assert re.search(r"cannot write \S*out.parquet: .*; \d+ records were not written", done.stderr)
    assert count(file) == rows


@one_runtime
def test_attach(live):
    file = live.folder / "out.parquet"
    with serving(live, "dormant") as server, server.attached("-o", file) as attachment:
        wait_until("rows are written", lambda: has_rows(file, 1))
        attachment.detach()
    assert account(file)["complete"]
    assert count(file) == account(file)["kernels"] + account(file)["copies"]
