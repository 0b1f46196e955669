"""`rocspan summary --baseline` explains a change in the totals, whatever the runs' lengths."""

import json
import re

import pytest

from harness.corpus import cases
from harness.places import EXAMPLE, ROOT
from harness.synthetic import Run

US = 1000
WORK = [("gemm", 100 * US), ("norm", 20 * US), ("add", 10 * US), ("add", 10 * US)]


class Program:
    """One thread, which launches each kernel 5 µs after the one before has ended."""

    def __init__(self):
        self.run, self.now, self.id = Run(), 10**9, 0

    def launch(self, kernels, call="hipLaunchKernel"):
        for index, (name, ns) in enumerate(kernels):
            if index == 0 or call != "hipGraphLaunch":
                self.id += 1
                self.run.call(self.id, self.now, self.now + US, call)
            self.run.kernel(self.id, self.now + 5 * US, self.now + 5 * US + ns, name)
            self.now += 5 * US + ns
        return self

    def wait(self, ns):
        self.now += ns
        return self

    def loop(self, times, work=WORK, step=None, inside=0, between=50 * US, **how):
        for number in range(times):
            start = self.now
            self.wait(US + inside).launch(work, **how)
            if step:
                self.id += 1
                self.run.range(self.id, start, self.now, f"{step} {number}")
            self.wait(between)
        return self


def started(ns=10**9):
    return Program().launch([("init", 300 * US)]).wait(ns)


@pytest.fixture
def compare(rocspan, tmp_path):
    """The comparison at a threshold of 5%, with its text and the totals that are worse."""

    def compare(old, new, *more):
        old, new = old.run.write(tmp_path / "old"), new.run.write(tmp_path / "new")
        (tmp_path / "old.json").write_text(rocspan("summary", old, "--json").stdout)
        command = ["summary", new, "--threshold", "5", *more, "--baseline"]
        done = rocspan(*command, old, check=False)
        saved = rocspan(*command, "old.json", check=False)
        assert (saved.stdout, saved.returncode) == (done.stdout, done.returncode)
        assert max(map(len, done.stdout.splitlines())) <= 80
        found = json.loads(rocspan(*command, old, "--json", check=False).stdout)["comparison"]
        check_sums(found)
        worse = {it["total"] for it in found["totals"] if it["worse"]}
        return found | {"status": done.returncode, "text": done.stdout, "worse": worse}

    return compare


def check_sums(found):
    parts = ("from_length_ns", "from_calls_ns", "from_duration_ns")
    time = found["kernel_time"]
    for it in [time, *time["kernels"]]:
        assert sum(it[part] for part in parts) == it["new_ns"] - it["old_ns"]
    for part in parts:
        assert sum(it[part] for it in time["kernels"]) == time[part]
    for column in ("old_ns", "expected_ns", "new_ns"):
        ns = {it["total"]: it[column] for it in found["totals"]}
        assert ns["span"] == ns["start_up"] + ns["running"]
        assert ns["running"] == ns["busy"] + ns["idle"]
        assert ns["idle"] == sum(it[column] for it in found["totals"] if "cause" in it)


@pytest.mark.parametrize("step", [None, "step"])
@pytest.mark.parametrize("times", [(10, 20), (20, 10), (4, 40), (200, 50), (20, 21)])
@pytest.mark.parametrize("start", [Program, started])
def test_more_or_fewer_iterations_are_not_slower(compare, start, times, step):
    found = compare(*(start().loop(it, step=step) for it in times))
    assert found["status"] == 0
    assert found["length"] == {
        "ratio": times[1] / times[0],
        "basis": "steps" if step else "kernels",
    }
    assert found["kernel_time"]["from_calls_ns"] == 0
    assert "times the baseline's" in found["text"]


def test_a_start_up_of_many_short_gaps_does_not_fail_a_shorter_run(compare):
    def program(times):
        return Program().loop(150, [("load", US)], between=1000 * US).loop(times, step="step")

    assert compare(program(40), program(20))["status"] == 0


def test_a_slow_start_is_shown_and_not_judged(compare):
    found = compare(started(10**9).loop(20), started(2 * 10**9).loop(20))
    assert found["status"] == 0
    assert re.search(r"\+1\.00s +1\.00s +2\.00s +idle at start-up", found["text"])


@pytest.mark.parametrize("more", [[("gemm", 100 * US)], [("add", 10 * US)] * 20])
def test_more_launches_of_one_kernel_are_caught(compare, more):
    found = compare(Program().loop(20), Program().loop(20, WORK + more))
    assert (found["status"], found["slower"], found["length"]["ratio"]) == (4, [], 1)
    assert {"running", "busy", "kernels"} <= found["worse"]
    first = found["kernel_time"]["kernels"][0]
    assert (first["name"], first["from_calls_ns"]) == (more[0][0], 20 * sum(ns for _, ns in more))
    assert "do not scale together" in found["text"]


def test_counts_and_durations_are_told_apart(compare):
    work = [("gemm", 110 * US)] * 2 + WORK[2:] + [("fused", 7 * US)]
    found = compare(Program().loop(10, step="step"), Program().loop(20, work, step="step"))
    rows = found["kernel_time"]["kernels"]
    assert [(it["name"], it["from_calls_ns"], it["from_duration_ns"]) for it in rows] == [
        ("gemm", 2000 * US, 400 * US),
        ("norm", -400 * US, 0),
        ("fused", 140 * US, 0),
        ("add", 0, 0),
    ]
    assert re.search("10 removed +norm\n.* 20 added +fused\n", found["text"])


@pytest.mark.parametrize("step", [None, "step"])
@pytest.mark.parametrize("times", [10, 20, 40])
def test_idle_time_between_iterations_is_caught(compare, times, step):
    old, new = started().loop(20, step=step), started().loop(times, step=step, between=150 * US)
    found = compare(old, new)
    assert (found["status"], found["worse"]) == (4, {"running", "idle"})


def test_a_long_start_does_not_hide_new_gaps_in_a_longer_run(compare):
    found = compare(started().loop(10, between=0), started().loop(20, between=100 * US))
    assert found["worse"] == {"running", "idle"}


def test_one_new_stall_is_caught(compare):
    found = compare(started().loop(20), started().loop(10).wait(10**7).loop(10))
    assert found["worse"] == {"running", "idle"}


def test_a_step_says_which_part_grew(compare):
    old, new = (Program().loop(20, step="step", inside=ns) for ns in (0, 100 * US))
    found = compare(old, new)
    [step] = found["steps"]
    assert step["worse"] and step["new_usual"]["compute_ns"] == step["old_usual"]["compute_ns"]
    assert re.search(r"Idle +Kind\n +! \+6\d\.\d% .* \+(99|10\d)\S*µs +step N", found["text"])


def test_another_mix_of_steps_is_judged_by_the_steps_alone(compare):
    def program(decodes):
        return Program().loop(20, WORK * 4, step="train step").loop(decodes, step="eval step")

    found = compare(program(10), program(40))
    assert (found["status"], found["length"]["basis"], len(found["steps"])) == (0, "mixed_steps", 2)


def test_waiting_longer_for_the_same_host_is_no_regression(compare):
    quick = [("gemm", 50 * US), *WORK[1:]]
    assert compare(Program().loop(20), Program().loop(20, quick, between=100 * US))["status"] == 0


def test_a_rise_under_the_least_share_is_noise(compare):
    old, new = (Program().loop(20, [("gemm", 10**7)], between=it * US) for it in (10, 50))
    assert compare(old, new)["status"] == 0
    assert compare(old, new, "--min-share", "0.1")["worse"] == {"idle"}


def test_graphs_that_are_turned_off_are_caught(compare):
    old = Program().loop(20, call="hipGraphLaunch")
    found = compare(old, Program().loop(20, between=55 * US))
    assert found["launch_calls"] == {"old": 20, "new": 80, "worse": True}
    assert found["status"] == 4


def test_what_is_unknown_is_not_compared(rocspan, tmp_path):
    saved = json.loads(rocspan("summary", EXAMPLE, "--json").stdout)
    for gpu in saved["gpus"]:
        gpu |= {"busy_ns": None, "idle_by_cause": None}
    for it in saved["ranges"]:
        it["gpu_ns"] = None
    (tmp_path / "old.json").write_text(json.dumps(saved))
    done = rocspan("summary", EXAMPLE, "--json", "--baseline", "old.json", "--threshold", "0")
    found = json.loads(done.stdout)["comparison"]
    assert [it["total"] for it in found["totals"]] == ["span", "kernels"]
    assert found["added"] == []


def test_ranges_of_two_kinds_that_share_a_name_stay_apart(rocspan, tmp_path):
    for file, operator_us in [("old.json", 10), ("new.json", 20)]:
        events = [
            {"ph": "X", "cat": kind, "name": "work", "pid": 1, "tid": 1, "ts": start, "dur": us}
            for kind, start, us in [("user_annotation", 1000, 500), ("cpu_op", 2000, operator_us)]
        ]
        (tmp_path / file).write_text(json.dumps({"schemaVersion": 1, "traceEvents": events}))
    done = rocspan("summary", "new.json", "--json", "--baseline", "old.json")
    [slower] = json.loads(done.stdout)["comparison"]["slower"]
    assert (slower["name"], slower["kind"], slower["change_percent"]) == ("work", "operator", 100)


def test_a_summary_of_an_earlier_release_is_a_baseline(rocspan):
    samples = ROOT / "integration" / "samples"
    strict = ["--threshold", "0.001", "--min-share", "0"]
    old = samples / "early-summary.json"
    done = rocspan("summary", samples / "kineto.json", "--json", "--baseline", old, *strict)
    found = json.loads(done.stdout)["comparison"]
    assert found["faster"] == found["added"] == found["removed"] == []
    assert {it["change_percent"] for it in found["totals"]} <= {0, None}


def test_an_early_summarys_frames_and_nested_work_are_not_compared(rocspan, tmp_path):
    run = Program().launch(WORK).run
    for id, margin in [(101, 10), (102, 20)]:
        run.range(id, 10**9 - margin, 2 * 10**9 + margin, "nested")
    saved = json.loads(rocspan("summary", run.write(tmp_path / "in"), "--json").stdout)
    [row] = saved["ranges"]
    row = {key: row[key] for key in ("name", "calls", "mean_ns")} | {"gpu_ns": 2 * row["gpu_ns"]}
    del saved["steps"]
    saved["ranges"] = [row, row | {"name": "train.py(7): main"}]
    (tmp_path / "old.json").write_text(json.dumps(saved))
    done = rocspan("summary", "in", "--json", "--baseline", "old.json", "--threshold", "0")
    found = json.loads(done.stdout)["comparison"]
    assert found["faster"] == found["added"] == found["removed"] == []


@cases("kineto/mi*", "rocprofv3-csv/m*")
def test_a_real_trace_is_no_slower_than_itself(rocspan, corpus, tmp_path, case):
    (tmp_path / "old.json").write_text(rocspan("summary", corpus / case, "--json").stdout)
    strict = ["--threshold", "0.001", "--min-share", "0"]
    text = rocspan("summary", corpus / case, "--baseline", "old.json", *strict).stdout
    assert max(map(len, text.splitlines())) <= 80
