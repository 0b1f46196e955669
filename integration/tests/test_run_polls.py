"""Repeated polls are folded into counted records, and each of them reaches every account."""

import csv
import os
import signal

from harness import excerpts, timeline
from harness.attach import running
from harness.live import ask
from harness.receiver import read_spans
from harness.rig import need_null_gpu, one_runtime
from harness.waiting import wait_until

POLLS = 100_000
# The two functions take turns, as a framework's poll and its check for errors do.
SCRIPT = f"hang push:step {'poll:1 poll_event:1 ' * 500} poll:{POLLS - 500} pop segv\n"
COUNTS = {"hipStreamQuery": POLLS, "hipEventQuery": 500}


def calls(found, name=None):
    named = [it for it in found.of("hip") if name in (None, it.name)]
    return sum(it.arguments.get("calls", 1) for it in named)


def test_each_step_keeps_its_polls_and_the_one_that_succeeded(live):
    done = live(f"poll_loop {POLLS} 5000000")
    steps, polls = (int(word) for word in done.stdout.split()[::2])
    done.assert_whole()
    records = done.named("hipEventQuery", "hip")
    assert calls(done.timeline, "hipEventQuery") == polls > 10 * len(records)
    # HIP may ring a doorbell as it shuts down.
    assert done.total("calls") == calls(done.timeline) + len(done.timeline.of("hsa"))
    successes = [it for it in records if it.arguments["result"] == 0]
    ranges, kernels = done.named("step", "roctx"), done.named("timed_kernel", "kernel")
    assert len(successes) == steps
    for step, kernel, success in zip(ranges, kernels, successes, strict=True):
        assert step.start < success.start < success.end < step.end and kernel.end < success.end
    for folded in (it for it in records if "calls" in it.arguments):
        assert 0 < folded.arguments["calls_ns"] < folded.end - folded.start


@one_runtime
def test_every_output_has_the_counts_of_a_program_that_crashes(live, rocspan):
    need_null_gpu("kernels that hang")
    done = live("scripted", stdin=SCRIPT, status=None)
    assert {name: calls(done.timeline, name) for name in COUNTS} == COUNTS
    assert done.total("damaged") == done.total("records_lost") == 0
    polls = done.named("hipStreamQuery", "hip")
    total_ns = sum(it.arguments.get("calls_ns", it.end - it.start) for it in polls)

    again = timeline.load(rocspan.export(done.trace, name="again.pftrace"), arguments=True)
    assert excerpts.content(again) == excerpts.content(done.timeline)
    assert excerpts.total(again, "calls") == done.total("calls") == calls(done.timeline)

    rows = {row["name"]: row for row in rocspan.summary(done.trace)["calls"]}
    asked, failed = rows["hipStreamQuery"], rows["hipEventQuery"]
    assert (asked["calls"], asked["total_ns"], asked["failed"]) == (POLLS, total_ns, 0)
    assert (failed["calls"], failed["failed"]) == (500, 500)

    rocspan("export", done.trace, "-o", "out.otlp.jsonl", "--otlp-detail", "all")
    spans = [it for it in read_spans(live.folder / "out.otlp.jsonl") if it.name == "hipStreamQuery"]
    assert sum(it.attributes.get("rocm.calls", 1) for it in spans) == POLLS

    without_rows = calls(done.timeline) - len(done.timeline.of("hip"))
    said = rocspan("export", done.trace, "-d", ".", "-o", "v3", "-f", "csv", "rocpd", "--stats")
    assert said.stderr.count(f"repeated polls ({without_rows:,})") == 2
    with (live.folder / "v3_hip_api_stats.csv").open() as table:
        [row] = (row for row in csv.DictReader(table) if row["Name"] == "hipStreamQuery")
    assert (int(row["Calls"]), int(row["TotalDurationNs"])) == (POLLS, total_ns)

    rocspan("export", done.trace, "-o", "less.pftrace", "--exclude-api", "hipStreamQuery")
    less = timeline.load(live.folder / "less.pftrace", arguments=True)
    assert excerpts.total(less, "records_filtered") == POLLS


@one_runtime
def test_a_thread_that_polls_for_ever_is_in_the_file_before_it_is_killed(live, rocspan):
    need_null_gpu("kernels that hang")

    def is_shown():
        return "hipStreamQuery" in rocspan("summary", "--json", live.trace, check=False).stdout

    with live.started(live.command("scripted")) as process:
        ask(process, "hang")
        print("spin", file=process.stdin, flush=True)
        wait_until("polls are in the file", is_shown)
        os.killpg(process.pid, signal.SIGKILL)
        done = live.finish(process)
    assert calls(done.timeline, "hipStreamQuery") > len(done.named("hipStreamQuery", "hip"))


@one_runtime
def test_an_attachment_has_the_last_polls_of_a_thread_that_lives_on(live):
    with running(live, "dormant", "scripted") as target:
        ask(target.process, "wait")
        for options, expected in [([], POLLS), (["--exclude-api", "hipStreamQuery"], 0)]:
            with target.attached(*options) as attachment:
                ask(target.process, f"wait poll:{POLLS}")
                done = attachment.detach()
            # The script also waits, and asks for the last error.
            assert calls(done.timeline) == expected + 2
            assert calls(done.timeline, "hipStreamQuery") == expected
            assert done.total("records_filtered") == 0, "the probe itself leaves them out"
