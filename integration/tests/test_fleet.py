"""The example's Collector, Prometheus, alerts and dashboard, fed by the agent of one node."""

import math
import re
import time
from collections import defaultdict
from contextlib import ExitStack

from pytest import approx

from harness import fleet, metrics, node
from harness.collectives import joined
from harness.fleet import DASHBOARD, QUERIES, filled
from harness.live import ask, hear
from harness.ports import free_ports
from harness.rig import need_null_gpu, one_runtime
from harness.trace_processor import query
from harness.waiting import wait_until

pytestmark = one_runtime

MS, MIB = 10**6, 1 << 20
NODE, STEP, COLLECTIVE = "n1", "step#N", "ncclDevKernel_Generic"
# AMD's packages put a prefix before the names, and its containers may not.
WATTS = {"0": 300, "1": 200}
POWER = """\
amd_gpu_power_usage{hostname="n1",gpu_id="0",serial_number="1"} 300
gpu_power_usage{hostname="n1",gpu_id="1",serial_number="2"} 200
"""
# The count with which the stand-in for RCCL takes a second.
SLOW = 9997
GAUGES = ["Memory in use", "Scratch in use"]


class Jobs:
    """A job that trains, one of two ranks, one that hangs, one that idles, and one with losses."""

    def __init__(self, host, stack):
        def start(program, job, rank=0, gpu=0):
            identity = {"SLURM_JOB_ID": job, "SLURM_PROCID": rank, "HIP_VISIBLE_DEVICES": gpu}
            env = {name: str(value) for name, value in identity.items()}
            return stack.enter_context(host.job(program, env=env, gpus=2))

        hung = start("rccl_script", "hung", gpu=1)
        ask(hung, joined(0, file="hung") + "capture allreduce:9999 instantiate replay:1")
        self.trainer = start("scripted", "train")
        self.ranks = [start("rccl_script", "pair", rank, rank) for rank in (0, 1)]
        for number, rank in enumerate(self.ranks):
            ask(rank, joined(0, file=f"id{number}"))
        assert hear(start("rank 0 2", "idle")) == "waiting"
        assert host.live.finish(start("hsa_unusual doorbell", "lossy")).status == 0
        self.steps = self.rounds = 0

    def pids(self):
        """As the device's log has them."""
        pids = {str(n): node.find(it.pid, "rccl_script") for n, it in enumerate(self.ranks)}
        pids["train"] = node.find(self.trainer.pid, "scripted")
        return {name: node.in_node(pid) for name, pid in pids.items()}

    def work(self, steps, kernel_ns, counts):
        """Each rank does four all-reduces of its count."""
        for step in range(self.steps, self.steps + steps):
            ask(self.trainer, f"push:step#{step} pinned timed:2:1:{kernel_ns + step * MS} wait pop")
        for rank, count in zip(self.ranks, counts, strict=True):
            ask(rank, f"allreduce:{count} " * 4 + "wait")
        self.steps, self.rounds = self.steps + steps, self.rounds + 1

    def scraped(self, store):
        """The time of a scrape that has all their work so far."""
        # Each rank also runs one kernel as it starts, and waits for it.
        counts = {
            "kernel": 2 * self.steps + 8 * self.rounds + 2,
            "copy": self.steps,
            "step": self.steps,
            "sync": self.steps + 2 * self.rounds + 2,
        }
        count = 'sum(histogram_count(rocm_%s_duration_seconds{job_id=~"train|pair"}))'
        at = 0

        def has_all():
            nonlocal at
            at = store.query('max(timestamp(up{job="rocspan"}))').get((), 0)
            return all(store.query(count % it, time=at) == {(): n} for it, n in counts.items())

        wait_until("it is scraped", has_all)
        return at


def between(first, last):
    """A range that holds just the scrapes from `first` to `last`, so that a rate is exact."""
    return f"{round((last - first) * 1000) + 1}ms"


def quantile(values, share):
    return sorted(values)[math.ceil(share * len(values)) - 1]


def rates(trace, kernels, since, seconds):
    """What the graphs show. The device knows no calls or ranges, so those are as in the trace."""
    slices, delays = query(
        trace,
        f"""select category, name, ts, dur, extract_arg(arg_set_id, 'debug.agent_id') - 1 as gpu
        from slice where ts > {since} order by ts""",
        f"""select extract_arg(work.arg_set_id, 'debug.agent_id') - 1 as gpu,
            avg(work.ts - call.ts) / 1e9 as delay
        from flow join slice call on slice_out = call.id join slice work on slice_in = work.id
        where work.category = 'kernel' and work.ts > {since} group by 1""",
    )
    steps = [row["dur"] / 1e9 for row in slices if row["category"] == "roctx"]
    copies = [(row["ts"], row["ts"] + row["dur"]) for row in slices if row["category"] == "copy"]
    copying = metrics.union(copies) / 1e9
    computing = sum(it.end - it.start for it in kernels["train"]) / 1e9
    waiting = [sum(it.end - it.start for it in kernels[rank]) / 1e9 for rank in "01"]
    ran = [(it.start, it.end) for it in kernels["train"] + kernels["0"]]
    busy = {"0": metrics.union(ran + copies) / 1e9 / seconds, "1": waiting[1] / seconds}
    # With two ranks, an all-reduce's bus bytes are its bytes.
    moved = sum(4 * it.grid[0] for rank in "01" for it in kernels[rank])
    blocked = defaultdict(float)
    for row in slices:
        if re.fullmatch("hip.*Synchronize", row["name"]):
            blocked[row["name"], NODE] += row["dur"] / 1e9 / seconds
    parts = [computing, 0, copying, sum(steps) - computing - copying]
    return steps, {
        "Busy by node": [{(NODE,): sum(busy.values()) / 2}],
        "Busy by GPU": [{(gpu, NODE): it for gpu, it in busy.items()}],
        "Energy for a busy second": [{(gpu, NODE): WATTS[gpu] / it for gpu, it in busy.items()}],
        "Time in collectives by rank": [{("pair", it): waiting[int(it)] / seconds for it in "01"}],
        "Parts of a step": [*({(): part / sum(steps)} for part in parts), {}],
        "Collectives a second": [{("ncclAllReduce",): 16 / seconds}],
        "Bus bandwidth": [{("ncclAllReduce", "pair"): moved / sum(waiting)}],
        "Threads blocked in synchronisation": [blocked],
        "Range duration": [{(STEP,): sum(steps) / len(steps)}],
        "GPU time by range": [{(STEP,): (computing + copying) / seconds}],
        "Launch to start": [{(str(row["gpu"]), NODE): row["delay"] for row in delays}],
        "Copies": [{("host_to_device",): len(steps) * MIB / seconds}],
        "Runs a second": [{("timed_kernel",): 42 / seconds, (COLLECTIVE,): 16 / seconds}],
    }


def test_each_query_and_alert_gives_what_happened(live, tmp_path):
    need_null_gpu("kernels that hang")
    [port] = free_ports(1)
    with (
        fleet.exporter(POWER) as amd,
        fleet.back_end(tmp_path, {"rocspan": f"127.0.0.1:{port}", "amd": amd}) as back,
        node.running(live) as host,
    ):
        store, asked, fired = back.prometheus, set(), set()
        of_jobs = {"job_id": "train|pair"}

        def panel(title, at=None, **chosen):
            asked.add(title)
            return [store.query(filled(it, **chosen), time=at or "") for it in QUERIES[title]]

        def note_alerts():
            """That of the job with losses ends when its series expire."""
            alerts = [it for it in store.api("alerts")["alerts"] if it["state"] == "firing"]
            fired.update(
                (it["labels"].get("job_id"), it["annotations"]["summary"]) for it in alerts
            )
            return fired

        outputs = ["--prometheus", port, "--otlp", back.collector, "--otlp-metrics", back.collector]
        env = {"NODE_NAME": NODE, "OTEL_METRIC_EXPORT_INTERVAL": "2000"}
        with host.agent(*outputs, "-o", live.trace, env=env) as agent, ExitStack() as stack:
            launched = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
            jobs = Jobs(host, stack)
            jobs.work(3, MS, [10, 10])
            first = jobs.scraped(store)
            since = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
            jobs.work(11, MS, [10, 10])
            middle = jobs.scraped(store)
            note_alerts()
            jobs.work(10, 50 * MS, [SLOW, 10])
            last = jobs.scraped(store)

            cause = "untimed: packets whose doorbell is written directly"
            alerts = {
                ("hung", "GPU 1 of n1 is stuck in ncclAllReduce"),
                ("lossy", f"Records are missing from the metrics of n1: {cause}"),
            }
            wait_until("the alerts fire", lambda: note_alerts() >= alerts)
            assert fired == alerts
            [stuck] = panel("Stuck operations")
            [(labels, age)] = stuck.items()
            # The labels are in the order of their names, and the second is the communicator.
            assert labels[0] == "ncclAllReduce"
            assert labels[2:] == ("1", NODE, "hung", "graph 1", "0", "1")
            assert 12 <= age < (time.clock_gettime_ns(time.CLOCK_BOOTTIME) - launched) / 1e9
            assert panel("Oldest pending operation", job_id="hung")[0]["1", NODE] >= age
            assert panel("Pending operations", job_id="hung") == [{("1", NODE): 1}]
            assert panel("Hung GPUs") + panel("Hung GPUs", job_id="pair") == [{(): 1}, {(): 0}]

            # The same values have gone through the Collector.
            for title in GAUGES:
                [held] = panel(title, job_id="idle")
                assert held == back.pushed.query(filled(QUERIES[title][0], job_id="idle")) != {}
            pushed = 'sum(rocm_kernel_duration_seconds_count{job_id="train"})'
            wait_until("it is pushed", lambda: back.pushed.query(pushed) == {(): 2 * jobs.steps})
            hangs = filled(*QUERIES["Stuck operations"])
            wait_until("the hang is pushed", lambda: set(back.pushed.query(hangs)) == {labels})
            assert set(panel("Spans waiting to be sent")[0]) == {()}
            assert metrics.get(agent.url.replace("/metrics", "/healthz")) == "ok\n"
            settled, pids = time.time(), jobs.pids()
            assert agent.stop() == 0

        def steps_sent():
            return {(it.trace_id, it.span_id) for it in back.spans.spans() if it.name == STEP}

        wait_until("the steps are spans", lambda: len(steps_sent()) == jobs.steps)
        [found] = store.api("query_exemplars", query=filled(QUERIES["Step duration"][1], **of_jobs))
        linked = {(it["labels"]["trace_id"], it["labels"]["span_id"]) for it in found["exemplars"]}
        assert linked <= steps_sent()
        ran = live.rig.device().kernels
        every = {name: [it for it in ran if it.pid == pid] for name, pid in pids.items()}
        kernels = {name: [it for it in all if it.start > since] for name, all in every.items()}
        steps, expected = rates(live.trace, kernels, since, last - first)
        window = {"__rate_interval": between(first, last), **of_jobs}
        for title, values in expected.items():
            assert panel(title, last, **window) == [approx(it, rel=2e-3) for it in values], title

        durations = [(it.end - it.start) / 1e9 for it in kernels["train"]]
        assert panel("Duration, 95th percentile", last, **window, kernel="timed_kernel") == [
            approx({("timed_kernel",): quantile(durations, 0.95)}, rel=0.1)
        ]
        assert panel("Step duration", last, **window) == [
            approx({("train", STEP): quantile(steps, share)}, rel=0.1) for share in (0.5, 0.95)
        ]

        # These count whole intervals, so they are asked when the last is over.
        later = settled + 10
        assert panel("GPUs traced", later) == [{(): 2}]
        assert panel("Kernels", later, **of_jobs) == [{(): sum(map(len, every.values()))}]
        assert panel("Records lost", later, job_id="train") == [{(): 0}]
        timed = 'sum(histogram_count(rocm_kernel_duration_seconds{job_id="lossy"}))'
        untimed = 40 - store.query(timed, time=middle).get((), 0)
        assert panel("Records lost", later, job_id="lossy") == [{(): untimed}]
        by_name = {
            ("timed_kernel",): [*every["train"], every["0"][0], every["1"][0]],
            (COLLECTIVE,): every["0"][1:] + every["1"][1:],
        }
        by_time = {name: sum(it.end - it.start for it in of) / 1e9 for name, of in by_name.items()}
        assert panel("Kernels by time", later, **of_jobs) == [approx(by_time, rel=2e-3)]
        assert asked == set(QUERIES)

        rules = {it["name"]: it for group in store.api("rules")["groups"] for it in group["rules"]}
        assert {it.get("lastError") for it in rules.values()} == {None}

        # The others wait for minutes, so their ranges become those between the three scrapes.
        def alert(name, labels):
            text = rules[name]["query"].replace("[5m]", f"[{between(middle, last)}]")
            earlier = f"[{between(first, middle)}] offset {round((last - middle) * 1000)}ms"
            text = text.replace("[1h] offset 5m", earlier)
            return store.query(f"max by ({labels}) ({text})", time=last)

        slower = (sum(steps[11:]) / 10) / (sum(steps[:11]) / 11)
        expected = {("train", STEP): slower} if slower > 1.2 else {}
        assert alert("StepSlower", "job_id, step") == approx(expected, rel=2e-3)
        waits = [sum(it.end - it.start for it in kernels[rank][4:]) / 1e9 for rank in "01"]
        lead = (waits[0] - waits[1]) / 2 / (last - middle)
        expected = {("pair", "1"): lead} if lead > 0.1 else {}
        assert alert("StragglerRank", "job_id, rank") == approx(expected, rel=2e-3)
        undelivered = store.query("sum by (signal) (rocspan_otlp_undelivered_total)", time=last)
        assert undelivered == {("metrics",): 0, ("traces",): 0}
        assert alert("RocspanCannotDeliver", "signal") == alert("RocspanAgentDown", "job") == {}
        wait_until("the agent is missed", lambda: store.query(rules["RocspanAgentDown"]["query"]))

        offered = {}
        for variable in DASHBOARD["templating"]["list"][1:]:
            found = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"])
            selector = {"match[]": filled(found[1], **of_jobs)}
            offered[found[2]] = store.api(f"label/{found[2]}/values", **selector)
        assert {"train", "pair"} <= set(offered.pop("job_id"))
        names = [COLLECTIVE, "timed_kernel"]
        assert offered == {"hostname": [NODE], "gpu_id": ["0", "1"], "kernel": names}
