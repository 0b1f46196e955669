"""The recordings of many ranks become one timeline."""

import gzip
import json
import os
import re
import shutil
import sqlite3
import subprocess
from decimal import Decimal

import pytest

from harness.command import binary
from harness.job import COLLECTIVE, START, US, as_csv, read_ranks, simulate, write_kineto
from harness.live import Live, hear
from harness.receiver import read_spans
from harness.rig import RUNTIMES, Rig, need_null_gpu
from harness.synthetic import Run
from harness.trace_processor import IMPORT_ERRORS, query

SECOND = 10**9
BOOT = 1_790_000_000 * SECOND


def ends(rank):
    return [kernel["ts"] + kernel["dur"] for kernel in rank["collectives"]]


def worst_miss(rank, steps):
    return max(abs(end - step.end) for end, step in zip(ends(rank), steps, strict=True))


def test_ranks_that_are_alike_stay_apart_and_come_in_order(rocspan, tmp_path):
    [steps] = simulate(1, 6)
    folders = sorted(as_csv(steps).write(tmp_path / f"rank{rank}") for rank in range(12))
    said = rocspan("export", *folders, "-o", "job.pftrace", "-o", "job.otlp.jsonl").stderr
    ranks = read_ranks(tmp_path / "job.pftrace")
    assert [rank["rank"] for rank in ranks] == list(range(12))
    assert [rank["name"][:7] for rank in ranks] == [f"Rank {rank:02}" for rank in range(12)]
    assert all(ends(rank) == [step.end for step in steps] for rank in ranks)
    assert query(tmp_path / "job.pftrace", "select count(*) n from flow", IMPORT_ERRORS) == [
        [{"n": 12 * 12}],
        [],
    ]
    assert "came last" not in said and "counts once" not in said
    spans = read_spans(tmp_path / "job.otlp.jsonl")
    assert {span.resource["rank"] for span in spans} == set(range(12))
    assert len({(span.trace_id, span.span_id) for span in spans}) == len(spans)


def test_a_word_in_a_folders_name_makes_no_rank(rocspan, tmp_path):
    folder = as_csv(simulate(1, 2)[0]).write(tmp_path / "lora_rank16")
    assert [rank["rank"] for rank in read_ranks(rocspan.export(folder))] == [None]


def test_offset_and_drift_are_recovered_and_the_last_rank_is_named(rocspan, tmp_path):
    job = simulate(4, 100, straggler=2, pause=SECOND // 2)
    clocks = [
        int,
        lambda time: time + 300 * US,
        lambda time: time + 86_400 * SECOND + (time - START) // 25_000,
        lambda time: time - 4_000 * SECOND,
    ]
    # The last rank's recording begins later than the others.
    recorded = [job[0], job[1], job[2], job[3][7:]]
    for rank, (steps, clock) in enumerate(zip(recorded, clocks, strict=True)):
        as_csv(steps, clock).write(tmp_path / "job" / f"rank{rank}")
    said = rocspan("export", "job", "-o", "job.pftrace", "-o", "job.otlp.jsonl").stderr
    ranks = read_ranks(tmp_path / "job.pftrace")

    assert [rank["basis"] for rank in ranks] == ["reference"] + ["collectives"] * 3
    for rank, steps in zip(ranks, recorded, strict=True):
        assert worst_miss(rank, steps) <= rank["error"] <= 20 * US
    assert re.search(r"aligned ranks 1-3 with the clock of rank 0 .* to within \d+\.\dµs", said)
    assert re.search(r"rank 2 came last to 8\d of 100 collectives", said)

    arrivals = [sorted((job[r][n].arrival, r) for r in range(4)) for n in range(100)]
    clear = [n for n in range(7, 100) if arrivals[n][3][0] - arrivals[n][2][0] > 20 * US]
    [marks] = query(
        tmp_path / "job.pftrace", "select name from slice where category = 'collective' order by ts"
    )
    assert len(clear) > 80 and len(marks) == 100
    for n in clear:
        parts = [rank["collectives"][n - 100] for rank in ranks]
        expected = f"rank {arrivals[n][3][1]}"
        assert {(part["number"], part["last"]) for part in parts} == {(n + 1, expected)}
        assert marks[n]["name"] == expected

    spans = [span for span in read_spans(tmp_path / "job.otlp.jsonl") if "nccl" in span.name]
    last_ends = [max(s.end for s in spans if s.resource["rank"] == r) for r in range(4)]
    assert max(last_ends) - min(last_ends) < 30 * US


def test_the_ranks_of_one_host_keep_its_clock_and_move_together(rocspan, tmp_path):
    job = simulate(4, 20)
    for rank, steps in enumerate(job):
        # The second host was booted an hour earlier, and its wall clock is 0.7 ms off.
        host, up, wrong = ("a", 0, 0) if rank < 2 else ("b", 3600 * SECOND, 700 * US)
        kernels = [(COLLECTIVE, 1, step.arrival + up, step.end + up) for step in steps]
        write_kineto(tmp_path / f"{9 - rank}.json", rank, host, BOOT - up + wrong, kernels)

    alone = read_ranks(rocspan.export(tmp_path / "6.json", tmp_path / "7.json"))
    assert [(rank["rank"], rank["basis"]) for rank in alone] == [(2, None), (3, None)]
    assert ends(alone[1]) == [step.end + 3600 * SECOND for step in job[3]]

    ranks = read_ranks(rocspan.export(*sorted(tmp_path.glob("*.json"))))
    assert ranks[3]["name"].startswith("Rank 3 on b")
    assert [rank["shift"] for rank in ranks] == [0, 0, ranks[2]["shift"], ranks[2]["shift"]]
    assert all(
        worst_miss(r, steps) <= r["error"] <= 20 * US for r, steps in zip(ranks, job, strict=True)
    )


def test_without_collectives_the_wall_clock_aligns_and_no_error_is_claimed(rocspan, tmp_path):
    # The first host had not been booted when the second ran its kernel.
    write_kineto(tmp_path / "a.json", 0, "a", BOOT, [("gemm", 1, SECOND, SECOND + US)])
    write_kineto(
        tmp_path / "b.json", 1, "b", BOOT - 90 * SECOND, [("gemm", 1, SECOND, SECOND + US)]
    )
    said = rocspan("export", "a.json", "b.json", "-o", "job.pftrace").stderr
    first, second = read_ranks(tmp_path / "job.pftrace")
    assert first["kernels"][0]["ts"] - second["kernels"][0]["ts"] == 90 * SECOND
    assert (second["basis"], second["error"]) == ("wall clock", None)
    assert "aligned rank 1 with the clock of a by the wall clock" in said


def test_each_communicator_has_its_own_last_rank(rocspan, tmp_path):
    pairs = [simulate(2, 30, straggler=pair, seed=pair) for pair in range(2)]
    for rank, steps in enumerate(pairs[0] + pairs[1]):
        kernels = [(COLLECTIVE, 1, step.arrival, step.end) for step in steps]
        write_kineto(tmp_path / f"{rank}.json", rank, "a", BOOT, kernels)
    ranks = read_ranks(rocspan.export(*tmp_path.glob("*.json")))
    assert [rank["collectives"][1]["last"] for rank in ranks] == ["rank 0"] * 2 + ["rank 3"] * 2


def test_a_lost_record_does_not_put_later_collectives_out_of_step(rocspan, tmp_path):
    job = simulate(2, 30)
    for rank, steps in enumerate([job[0], job[1][:10] + job[1][11:]]):
        as_csv(steps).write(tmp_path / "job" / f"rank{rank}")
    _, gappy = read_ranks(rocspan.export(tmp_path / "job"))
    assert [part["number"] for part in gappy["collectives"]] == [*range(1, 11), *range(12, 31)]


def test_after_a_hang_each_ranks_last_unfinished_collective_is_named(rocspan, tmp_path):
    for rank, (steps, launched) in enumerate(
        zip(simulate(5, 22), [21, 21, 20, 21, 22], strict=True)
    ):
        as_csv(steps[:launched], finished=20).write(tmp_path / "job" / f"rank{rank}")
    lines = rocspan("export", "job").stderr.splitlines()
    assert [line for line in lines if "never" in line] == [
        "rocspan: rank 2 never launched collective 21",
        "rocspan: ranks 0-1, 3 never finished collective 21 (ncclAllReduce)",
        "rocspan: rank 4 never finished collectives 21 to 22 (the last is ncclAllReduce)",
    ]


def test_our_own_files_merge_and_a_merged_file_is_not_moved_again(rocspan, tmp_path):
    job = simulate(3, 20, straggler=1)
    for rank, steps in enumerate(job):
        folder = as_csv(steps, (rank * 99 * SECOND).__add__).write(tmp_path / f"rank{rank}")
        rocspan.export(folder, name=f"{'cab'[rank]}.pftrace")
    said = rocspan("export", "a.pftrace", "b.pftrace", "c.pftrace", "-o", "job.pftrace").stderr
    merged = read_ranks(tmp_path / "job.pftrace")
    assert all(worst_miss(r, steps) <= 20 * US for r, steps in zip(merged, job, strict=True))
    assert re.search("rank 1 came last to 1[6-9] of 20 collectives", said)
    assert read_ranks(rocspan.export(tmp_path / "job.pftrace")) == merged


def test_live_ranks_name_their_files_and_say_where_they_hung(rocspan, tmp_path):
    need_null_gpu("kernels that never end")
    live = Live(Rig(RUNTIMES[-1]), tmp_path)
    for rank, hang in enumerate([1, 2, 1]):
        env = {"SLURM_JOB_ID": "7", "SLURM_PROCID": str(rank), "SLURM_NTASKS": "3"}
        command = [binary(), "run", "--", *live.program(f"rank 4 {hang}")]
        with live.started(command, env=env) as run:
            assert hear(run) == "waiting"
            run.terminate()
            live.finish(run)
    files = [f"rank-job7-rank{rank}.pftrace" for rank in (2, 0, 1)]
    said = rocspan("export", *files).stderr
    assert "rank 1 never launched collective 5\n" in said
    assert "ranks 0, 2 never finished collective 5 (ncclDevKernel_Generic)\n" in said
    ranks = read_ranks(tmp_path / "job.pftrace")
    assert [(rank["name"][:13], rank["shift"]) for rank in ranks] == [
        (f"Rank {rank}: rank ", None) for rank in range(3)
    ]


def test_ranks_that_are_given_one_name_get_a_file_each(rocspan):
    for rank in range(3):
        names = ["-o", "all.pftrace", "-o", f"own{rank}.pftrace"]
        env = {"SLURM_PROCID": str(rank), "SLURM_NTASKS": "3"}
        said = rocspan("run", *names, "--", "true", env=env).stderr
        assert ("rank 1 writes all-rank1.pftrace" in said) == (rank == 1)
    found = {path.stem for path in rocspan.folder.glob("*.pftrace")}
    assert found == {"all", "all-rank1", "all-rank2", "own0", "own1", "own2"}


def test_512_ranks_merge_in_bounded_memory_and_the_straggler_is_named(tmp_path):
    steps = int(os.environ.get("ROCSPAN_TEST_STEPS", "20"))
    for rank, own in enumerate(simulate(512, steps, straggler=317)):
        uptime = rank // 8 * 7_777_777_777
        as_csv(own, uptime.__add__).write(tmp_path / f"rank{rank}")
    command = [binary(), "export", *sorted(tmp_path.iterdir()), "-o", tmp_path / "job.pftrace"]
    # A child's peak starts from that of its parent, so a small program has to start it.
    done = subprocess.run(
        ["/usr/bin/time", "-f", "%M", *command], capture_output=True, text=True, check=True
    )
    *said, peak_kb = done.stderr.splitlines()
    print(done.stderr)
    assert int(peak_kb) < 500_000
    [blame] = [line for line in said if "came last" in line]
    times = re.search(rf"rank 317 came last to (\d+) of {steps} collectives", blame)
    assert times and int(times[1]) >= 0.8 * steps
    if steps <= 100:
        ranks = read_ranks(tmp_path / "job.pftrace")
        assert [rank["rank"] for rank in ranks] == list(range(512))
        assert all(abs(ends(rank)[-1] - ends(ranks[0])[-1]) < 20 * US for rank in ranks)


@pytest.mark.parametrize(
    "offsets", [(0, 0, 0, 0), (0, 250 * US, -3 * SECOND, 7200 * SECOND + 1234)]
)
def test_known_offsets_in_four_real_ranks_are_recovered(rocspan, tmp_path, corpus, offsets):
    real = corpus / "kineto" / "four-ranks-merged" / "merged_nccl_only.json.gz"
    trace = json.loads(gzip.decompress(real.read_bytes()), parse_float=Decimal)
    for event in trace["traceEvents"]:
        if "ts" in event:
            event["ts"] += Decimal(offsets[event["args"]["rank"]]) / 1000
    text = json.dumps(trace, default=lambda number: f"<{number}>")
    (tmp_path / "skewed.json").write_text(re.sub(r'"<([\d.]+)>"', r"\1", text))
    said = rocspan("export", "skewed.json", "-o", "job.pftrace").stderr
    ranks = read_ranks(tmp_path / "job.pftrace")
    print(said, [(rank["shift"], rank["error"]) for rank in ranks])
    for rank, offset in zip(ranks, offsets, strict=True):
        assert abs(rank["shift"] + offset) <= rank["error"] <= 30 * US
        assert offset or rank["shift"] == 0
    # Its all-reduces are by far the shortest, since it has nobody to wait for.
    assert next(line for line in said.splitlines() if "came last" in line).startswith(
        "rocspan: rank 3"
    )


def test_a_database_gives_its_rank_and_nothing_else_of_its_environment(rocspan, tmp_path, corpus):
    [original] = (corpus / "same-run" / "runtime-trace").glob("*.db")
    for name, rank in [("a.db", "1"), ("b.db", "0")]:
        shutil.copyfile(original, tmp_path / name)
        variables = {"SLURM_PROCID": rank, "SLURM_JOB_ID": "77", "HF_TOKEN": "CANARY"}
        with sqlite3.connect(tmp_path / name) as database:
            tables = "select name from sqlite_master where name glob 'rocpd_info_process?*'"
            [(table,)] = database.execute(tables).fetchall()
            database.execute(f'update "{table}" set environment = ?', [json.dumps(variables)])
        database.close()
    rocspan("export", "a.db", "b.db", "-o", "job.pftrace", "-o", "job.otlp.jsonl")
    ranks = read_ranks(tmp_path / "job.pftrace")
    assert [(rank["rank"], rank["shift"]) for rank in ranks] == [(0, None), (1, None)]
    assert {span.resource["job_id"] for span in read_spans(tmp_path / "job.otlp.jsonl")} == {"77"}
    assert "CANARY" not in (tmp_path / "job.otlp.jsonl").read_text()


def test_a_missing_rank_is_said_and_is_not_0(rocspan, tmp_path):
    run = Run(41)
    run.call(1, 1000, 1100)
    folder = run.write(tmp_path / "in")
    assert "%rank% has no value" in rocspan("export", folder, "-o", "a-%rank%.pftrace").stderr
    given = rocspan("export", folder, "-o", "a-%rank%.pftrace", env={"FLUX_TASK_RANK": "5"})
    assert "%rank%" not in given.stderr
    assert sorted(it.name for it in tmp_path.glob("a-*")) == ["a-5.pftrace", "a-pid41.pftrace"]
