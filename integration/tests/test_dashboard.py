"""Each query of the example dashboard, put to a real store that live runs have fed."""

import json
import re
import subprocess
from collections import defaultdict
from itertools import pairwise

from pytest import approx

from harness import metrics
from harness.live import Live, hear
from harness.places import ROOT, installed
from harness.rig import RUNTIMES, Rig
from harness.trace_processor import query
from harness.waiting import wait_until

FLEET = ROOT / "examples" / "fleet"
DASHBOARD = json.loads((FLEET / "grafana" / "rocspan.json").read_text())
QUERIES = {
    panel["title"]: target["expr"]
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", [])
}
GAUGES = {"Memory in use", "Scratch in use", "Spans waiting to be sent"}
BOUNDS = [0, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1, 0.3, 1, 3, 10]
STEPS = {"a": 6, "b": 4}
MIB = 1 << 20


def filled(text, **chosen):
    """As Grafana fills in its variables, where those that are not chosen are on "All"."""
    values = {"__range": "1h", "__rate_interval": "1h"} | chosen
    return re.sub(r"\$(\w+)", lambda name: values.get(name[1], ".*"), text)


def percentile(durations, share):
    """As PromQL interpolates within a bucket."""
    rank = share * len(durations)
    for low, high in pairwise(BOUNDS):
        below, within = (sum(duration <= bound for duration in durations) for bound in (low, high))
        if within >= rank:
            return low + (high - low) * (rank - below) / (within - below)
    return BOUNDS[-1]


def expected(runs, store):
    """Kernels are as the device logged them. It knows no calls, so those are as in the trace."""
    panels = defaultdict(lambda: defaultdict(float))
    durations, steps = defaultdict(list), []
    for rank, (host, run) in enumerate(runs.items()):
        # Each series has two values, a zero and the last, and a rate is over the time between.
        records = f'rocspan_records_total{{hostname="{host}"}}[1h]'
        [seconds] = store.query(
            f"tlast_over_time({records}) - tfirst_over_time({records})"
        ).values()
        slices, delays = query(
            next(run.folder.glob("*.pftrace")),
            """select category, name, ts, dur, extract_arg(arg_set_id, 'debug.agent_id') - 1 as gpu
            from slice""",
            """select extract_arg(work.arg_set_id, 'debug.agent_id') - 1 as gpu,
                avg(work.ts - call.ts) / 1e9 as delay
            from flow join slice call on slice_out = call.id join slice work on slice_in = work.id
            where work.category = 'kernel' group by 1""",
        )
        for kernel in run.rig.device().dispatches:
            names = ["timed_kernel", "timed_kernel", "ncclDevKernel_Generic"]
            name = names[kernel.order.stream] if kernel.order else "scratch_kernel"
            duration = (kernel.end - kernel.start) / 1e9
            durations[name].append((duration, seconds))
            panels["Kernels"][()] += 1
            panels["Kernels by time"][name,] += duration
            panels["Runs a second"][name,] += 1 / seconds
            if "nccl" in name:
                panels["Time in collectives by rank"]["7", str(rank)] += duration / seconds
        work = [row for row in slices if row["category"] in ("kernel", "copy")]
        for row in delays:
            gpu = str(row["gpu"])
            times = [(it["ts"], it["ts"] + it["dur"]) for it in work if it["gpu"] == row["gpu"]]
            panels["Busy by GPU"][gpu, host] = metrics.union(times) / 1e9 / seconds
            panels["Busy by node"][host,] += panels["Busy by GPU"][gpu, host] / 2
            panels["Launch to start"][gpu, host] = row["delay"]
        for row in slices:
            if row["name"] == "hipDeviceSynchronize":
                blocked = panels["Threads blocked in synchronisation"]
                blocked[row["name"], host] += row["dur"] / 1e9 / seconds
            if row["category"] == "roctx":
                steps.append((row["dur"] / 1e9, seconds))
        in_steps = sum(row["dur"] for row in work if row["name"] != "scratch_kernel")
        panels["GPU time by range"]["step N",] += in_steps / 1e9 / seconds
        panels["Copies"]["host_to_device",] += 2 * STEPS[host] * MIB / seconds
    mean = sum(step / seconds for step, seconds in steps) / sum(1 / seconds for _, seconds in steps)
    panels["Range duration"]["step N",] = mean
    panels["GPUs traced"][()], panels["Records lost"][()] = 4, 0
    return panels, durations


def test_each_query_gives_what_happened(tmp_path):
    with metrics.victoria_metrics(tmp_path / "store") as store:
        runs = {}
        for rank, (host, steps) in enumerate(STEPS.items()):
            (tmp_path / host).mkdir()
            runs[host] = Live(Rig(RUNTIMES[-1], tmp_path / host / "device.log"), tmp_path / host)
            env = {"SLURM_JOB_ID": "7", "SLURM_PROCID": str(rank), "NODE_NAME": host}
            env["OTEL_METRIC_EXPORT_INTERVAL"] = "3600000"
            runs[host](f"rank {steps}", "--otlp-metrics", store.otlp, gpus=2, env=env)

        def ask(title, **chosen):
            return store.query(filled(QUERIES[title], **chosen))

        wait_until("both nodes are stored", lambda: ask("GPUs traced") == {(): 4})
        panels, durations = expected(runs, store)
        for title, values in panels.items():
            assert ask(title) == approx(values, rel=2e-3), title

        chosen = {"hostname": "a", "kernel": "timed_kernel"}
        of_a = [duration for duration, _ in durations["timed_kernel"][: 4 * STEPS["a"]]]
        slow = "Duration, 95th percentile"
        assert ask(slow, **chosen) == approx({("timed_kernel",): percentile(of_a, 0.95)})
        assert set(QUERIES) == {*panels, slow, *GAUGES}
        assert set(ask("Launch to start", hostname="b", gpu_id="1")) == {("1", "b")}
        assert not ask("Kernels", job_id="8")

        offered = {}
        for variable in DASHBOARD["templating"]["list"][1:]:
            selector, label = re.fullmatch(
                r"label_values\((.*), (\w+)\)", variable["query"]
            ).groups()
            offered[label] = store.api(f"label/{label}/values", **{"match[]": filled(selector)})
        kernels = sorted(durations)
        assert offered == {
            "job_id": ["7"],
            "hostname": ["a", "b"],
            "gpu_id": ["0", "1"],
            "kernel": kernels,
        }


def test_the_gauges_show_what_is_held_while_the_program_runs(tmp_path):
    live = Live(Rig(RUNTIMES[-1], tmp_path / "device.log"), tmp_path)
    with metrics.victoria_metrics(tmp_path / "store") as store:

        def ask(title):
            return store.query(filled(QUERIES[title]))

        with metrics.silent_address() as silent:
            outputs = ["--otlp-metrics", store.otlp, "--otlp", silent, "--otlp-deadline", "1s"]
            env = {"NODE_NAME": "a", "OTEL_METRIC_EXPORT_INTERVAL": "500"}
            with live.started(live.command("rank 3 2", outputs), env=env) as run:
                assert hear(run) == "waiting"
                wait_until("all is stored", lambda: ask("Kernels") == {(): 10})
                wait_until("spans wait", lambda: ask("Spans waiting to be sent").get((), 0) > 0)
                held = {title: ask(title) for title in GAUGES}
                run.terminate()
                said = live.finish(run).stderr
        wait_until("the memory is given back", lambda: ask("Memory in use") == {("0", "a"): 0})

    unsent = int(re.search(r"(\d+) spans did not arrive", said)[1])
    assert held["Spans waiting to be sent"][()] <= unsent
    [counters] = query(
        live.trace,
        """select name, value from counter join counter_track on track_id = counter_track.id
        order by ts""",
    )
    scratch = [row["value"] for row in counters if row["name"] == "Scratch in use"]
    assert held["Scratch in use"] == {("0", "a"): max(scratch)} and max(scratch) > 0
    memory = held["Memory in use"]["0", "a"]
    assert memory >= 3 * MIB and memory in [row["value"] for row in counters]


def test_prometheus_accepts_its_configuration_and_the_queries(tmp_path):
    rules = [
        {"record": "panel", "expr": filled(text), "labels": {"title": title}}
        for title, text in QUERIES.items()
    ]
    (tmp_path / "rules.yaml").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    for kind, path in [("rules", tmp_path / "rules.yaml"), ("config", FLEET / "prometheus.yaml")]:
        subprocess.run([installed("bin/promtool"), "check", kind, path], check=True)
