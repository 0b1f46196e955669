"""The files of `examples/fleet`, each under its own validator. `test_fleet.py` runs them."""

import json
import re
import subprocess

from harness import metrics
from harness.fleet import DASHBOARD, FLEET, QUERIES, filled
from harness.live import Live, hear
from harness.places import installed
from harness.rig import RUNTIMES, Rig
from harness.trace_processor import query
from harness.waiting import wait_until

GAUGES = {"Memory in use", "Scratch in use", "Spans waiting to be sent"}
MIB = 1 << 20

# Grafana's schema is TypeScript types, whose enums are plain strings in a file.
TYPES = """
import type { Dashboard } from "@grafana/schema";
type Plain<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]: Plain<T[K]> } : T;
"""


def promtool(*arguments):
    done = subprocess.run([installed("bin/promtool"), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_dashboard_fits_grafanas_schema(tmp_path):
    wrong = DASHBOARD | {"panels": [DASHBOARD["panels"][1] | {"gridPos": {"x": "left"}}]}
    for name, dashboard in {"ours.ts": DASHBOARD, "wrong.ts": wrong}.items():
        value = json.dumps(dashboard, indent=1)
        (tmp_path / name).write_text(f"{TYPES}export const it: Plain<Dashboard> = {value};")
    (tmp_path / "node_modules").symlink_to(installed("node/node_modules"))
    flags = ["--noEmit", "--strict", "--skipLibCheck", "--lib", "es2020", "--module", "preserve"]
    command = ["node", "node_modules/typescript/bin/tsc", *flags, "ours.ts", "wrong.ts"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert set(re.findall(r"^(\S*?)\(\d+,\d+\): error", said, re.MULTILINE)) == {"wrong.ts"}, said


def test_prometheus_accepts_its_configuration_and_the_alerts_pass_their_tests():
    promtool("check", "config", FLEET / "prometheus.yaml")
    promtool("test", "rules", FLEET / "alerts_test.yaml")


def test_counts_are_exact_for_series_that_begin_end_restart_or_miss_a_scrape(tmp_path):
    lost = {
        "began before the range": ("100x30 101+1x9 110x80", 10),
        "began in it": ("_x60 7 9x59", 9),
        "ended in it": ("_x40 5 6 stale", 6),
        "restarted": ("50x60 53 2 4x57", 7),
        "missed scrapes": ("20x60 stale _x8 21x50", 1),
    }
    series = [
        {"series": f'rocspan_lost_records_total{{job_id="{name}"}}', "values": values}
        for name, (values, _) in lost.items()
    ]
    checks = [
        {
            "expr": filled(*QUERIES["Records lost"], job_id=name),
            "eval_time": "19m",
            "exp_samples": [{"labels": "{}", "value": count}],
        }
        for name, (_, count) in lost.items()
    ]
    test = {"interval": "10s", "input_series": series, "promql_expr_test": checks}
    (tmp_path / "test.yaml").write_text(json.dumps({"tests": [test]}))
    promtool("test", "rules", tmp_path / "test.yaml")


def test_the_gauges_show_what_is_held_while_the_program_runs(tmp_path):
    live = Live(Rig(RUNTIMES[-1], tmp_path / "device.log"), tmp_path)
    with metrics.victoria_metrics(tmp_path / "store") as store:

        def ask(title):
            return store.query(filled(*QUERIES[title]))

        with metrics.silent_address() as silent:
            outputs = ["--otlp-metrics", store.otlp, "--otlp", silent, "--otlp-deadline", "1s"]
            env = {"NODE_NAME": "a", "OTEL_METRIC_EXPORT_INTERVAL": "500"}
            with live.started(live.command("rank 3 2", outputs), env=env) as run:
                assert hear(run) == "waiting"
                kernels = "sum(rocm_kernel_duration_seconds_count)"
                wait_until("all is stored", lambda: store.query(kernels) == {(): 10})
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
