"""RCCL's calls and kernels, on a stand-in that launches as RCCL does."""

import gzip
import json
import re
import subprocess
from collections import Counter
from pathlib import Path

import duckdb
import pytest

from harness import attach, timeline
from harness.collectives import each, job, joined, kernels, told
from harness.command import binary
from harness.compiler import compiled
from harness.live import ask, hear
from harness.metrics import exported, get, lint, samples
from harness.receiver import read_spans
from harness.rig import need_null_gpu, one_runtime
from harness.waiting import wait_until

pytestmark = one_runtime

ALONE = joined(0, 4)
EVERY_KIND = (
    "allreduce:10 allgather:11 reducescatter:12 alltoall:13 alltoallv:14 type:4 broadcast:15:1 "
    "bcast:16:2 type:9 reduce:17:3 gather:18:0 scatter:19:1 send:20:2 recv:21:3 wait"
)
AS_ASKED = [
    ("ncclAllReduce", 40, "ncclFloat32", 1, None, None),
    ("ncclAllGather", 44, "ncclFloat32", 2, None, None),
    ("ncclReduceScatter", 48, "ncclFloat32", 3, None, None),
    ("ncclAllToAll", 52, "ncclFloat32", 4, None, None),
    ("ncclAllToAllv", 4 * 56, "ncclFloat32", 5, None, None),
    ("ncclBroadcast", 120, "ncclInt64", 6, 1, None),
    ("ncclBcast", 128, "ncclInt64", 7, 2, None),
    ("ncclReduce", 34, "ncclBfloat16", 8, 3, None),
    ("ncclGather", 36, "ncclBfloat16", 9, 0, None),
    ("ncclScatter", 38, "ncclBfloat16", 10, 1, None),
    ("ncclSend", 40, "ncclBfloat16", 1, None, 2),
    ("ncclRecv", 42, "ncclBfloat16", 1, None, 3),
]
FACTS = ["bytes", "datatype", "sequence", "root", "peer"]
PLACE = ["communicator", "communicator_rank", "communicator_size"]


@pytest.fixture(autouse=True)
def _null_gpu():
    need_null_gpu("kernels that may hang")


def run(live, script, *options, **more):
    """What the kernels of one rank of four say."""
    done = live("rccl_script", *options, stdin=ALONE + script + " wait\n", **more)
    return kernels(done.timeline), done


def given(call, names):
    return tuple(call.arguments.get(f"args.{name}") for name in names)


def sizes(found):
    return [[size for (size,) in kernel] for kernel in told(found, "bytes")]


@pytest.mark.parametrize("way", ["linked", "plug-in", "dlsym of a second copy"])
def test_each_kind_is_one_call_and_is_on_its_kernel(live, way):
    path = live.rig.path
    program = {
        "linked": [path("rccl_script")],
        "plug-in": [path("plugins"), path("librccl_script.so")],
        "dlsym of a second copy": [path("rccl_script"), path("librccl-copy.so")],
    }[way]
    done = live(program, stdin=ALONE + EVERY_KIND + " destroy\n")
    done.assert_whole()
    found, calls = kernels(done.timeline), done.timeline.of("rccl")
    assert done.stdout == "\n"
    assert told(found, "collective", *FACTS) == [[it] for it in AS_ASKED]
    assert [(it.name, *given(it, FACTS)) for it in calls[1:-1]] == AS_ASKED
    assert [calls[0].name, calls[-1].name] == ["ncclCommInitRank", "ncclCommDestroy"]
    places = {given(call, PLACE) for call in calls[:-1]}
    [(name, rank, size)] = places | {place for [place] in told(found, *PLACE)}
    assert re.fullmatch("c[0-9a-f]{12}", name) and (rank, size) == (0, 4)
    assert not [k for k in done.named("timed_kernel", "kernel") if each(k)]


def test_a_group_is_on_its_one_kernel_and_reads_back(live, rocspan):
    script = "{ send:5:1 { recv:6:3 } allreduce:0 send:7:1 allgather:8 } { allreduce:1 }"
    found, done = run(live, script)
    assert told(found, "collective", "bytes", "sequence", "peer") == [
        [
            ("ncclSend", 20, 1, 1),
            ("ncclRecv", 24, 1, 3),
            ("ncclSend", 28, 2, 1),
            ("ncclAllGather", 32, 2, None),
        ],
        [("ncclAllReduce", 4, 3, None)],
    ]
    together = found[0].arguments
    assert together["collective"] == "ncclSend+ncclRecv+ncclAllGather"
    assert together["bytes"] == 4 * together["grid_x"] and "sequence" not in together
    again = timeline.load(rocspan.export(done.trace, name="again.pftrace"), arguments=True)
    assert [it.arguments for it in kernels(again)] == [it.arguments for it in found]


def test_each_gpu_of_a_group_gets_its_own(live):
    script = "all:3 { use:0 allreduce:1 use:1 allreduce:2 use:2 allreduce:3 use:0 allgather:4 }"
    done = live("rccl_script", gpus=3, stdin=script + " use:0 wait use:1 wait use:2 wait\n")
    found = sorted(kernels(done.timeline), key=lambda kernel: kernel.track.number("GPU"))
    assert told(found, "bytes", "communicator_rank", "sequence") == [
        [(4, 0, 1), (16, 0, 2)],
        [(8, 1, 1)],
        [(12, 2, 1)],
    ]
    assert len({kernel.arguments["communicator"] for kernel in found}) == 1


def test_two_communicators_on_one_stream_get_none_rather_than_each_others(live):
    second = joined(0, 2, file="other")
    found, _ = run(live, second + "{ allreduce:1 use:0 stream:1 allreduce:2 } allreduce:3")
    assert sizes(found) == [[], [], [12]]


def test_a_group_of_several_kernels_counts_once_and_claims_no_bandwidth(live, rocspan):
    found, done = run(live, "{ " + "allreduce:1 " * 20 + "}")
    assert [kernel.arguments["collective_part"] for kernel in found] == [1, 2, 3]
    [row] = rocspan.summary(done.trace)["collectives"]
    assert (row["calls"], row["bytes"], row["bus_bytes_per_second"]) == (20, 80, None)
    assert row["total_ns"] == sum(kernel.end - kernel.start for kernel in found)


def test_parquet_rows_have_their_collective_and_its_bytes_once(live):
    script = "allreduce:10 { send:2:1 recv:3:1 } { " + "allgather:1 " * 20 + "}"
    found, _ = run(live, script, "-o", "out.parquet")
    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as database:
        table = database.read_parquet(str(live.folder / "out.parquet")).order("start_ns")
        columns = "collective, collective_bytes, communicator, sequence"
        rows = table.filter("collective is not null").project(columns).fetchall()
    name = found[0].arguments["communicator"]
    assert rows == [
        ("ncclAllReduce", 40, name, 1),
        ("ncclSend+ncclRecv", 20, name, None),
        *(("ncclAllGather", size, name, None) for size in (80, None, None)),
    ]


def test_what_a_single_rank_runs_inside_a_group_is_not_on_the_groups_kernel(live):
    script = joined(0, 1, file="one") + "{ allreduce:5 send:6:0 }"
    found, done = run(live, script)
    assert sizes(found) == [[24]]
    assert sizes(done.named("timed_kernel", "kernel")) == [[], [], [20]]


def test_a_refused_call_takes_no_number_and_leaves_nothing_behind(live):
    script = "type:-1 allreduce:1 type:7 { allreduce:2 type:-1 allreduce:3 } } type:7 allreduce:4"
    found, done = run(live, script)
    assert done.stdout == "4 4 4 5 \n"
    assert told(found, "bytes", "sequence") == [[(16, 1)]]


def test_a_non_blocking_communicator_launches_later_and_is_still_known(live):
    script = joined(0, 4, "nonblocking") + "allreduce:1 own settle own { send:2:1 recv:3:1 } settle"
    script += " split:0:1 use:0 settle use:1 allgather:4 settle wait use:0 wait\n"
    done = live("rccl_script", stdin=script)
    assert told(kernels(done.timeline), "bytes", "communicator_rank", "communicator_size") == [
        [(4, 0, 4)],
        [(8, 0, 4), (12, 0, 4)],
        [(16, 1, 2)],
    ]
    assert sizes(done.named("timed_kernel", "kernel")) == [[], [], []]


def test_a_communicator_has_one_name_on_all_its_ranks_and_no_other_has_it(live):
    def script(rank):
        words = joined(rank, 4) + "allreduce:1 " + joined(rank, 4, "scalable", "second")
        words += f"allreduce:2 use:0 split:{rank // 2}:{rank % 2} allreduce:3 use:0 "
        words += f"{{ split:{-1 if rank < 2 else 1}:{rank % 2} }} " + "allreduce:4 " * (rank >= 2)
        words += "use:0 shrink:1 allreduce:5 " * (rank != 1)
        # The first ID again, as NCCL_COMM_ID gives it.
        return words + f"init:id:{rank}:4 allreduce:6 wait"

    found = live(job(live.folder, live.program("rccl_script"), [*map(script, range(4))])).timeline
    members = {}
    for rank in range(4):
        for [(size, name, own, ranks)] in told(kernels(found, rank), "bytes", *PLACE):
            members.setdefault(name, []).append((size // 4, rank, own, ranks))
    assert sorted(members.values()) == [
        [(1, rank, rank, 4) for rank in range(4)],
        [(2, rank, rank, 4) for rank in range(4)],
        [(3, 0, 0, 2), (3, 1, 1, 2)],
        [(3, 2, 0, 2), (3, 3, 1, 2)],
        [(4, 2, 0, 2), (4, 3, 1, 2)],
        [(5, 0, 0, 3), (5, 2, 1, 3), (5, 3, 2, 3)],
        [(6, rank, rank, 4) for rank in range(4)],
    ]


def test_each_replay_of_a_graph_has_the_collectives_of_its_capture(live, rocspan):
    script = "allreduce:1 pause capture allreduce:2 own { send:3:1 recv:4:1 } instantiate resume"
    found, done = run(live.of("runtime"), script + " replay:3")
    replayed = [[(8, 2)], [(12, 1), (16, 1)]]
    assert told(found, "bytes", "sequence") == [[(4, 1)], *replayed * 3]
    rows = {row["name"]: row["calls"] for row in rocspan.summary(done.trace)["collectives"]}
    assert rows == {"ncclAllReduce": 4, "ncclSend": 3, "ncclRecv": 3}


def test_numbers_go_on_through_a_pause(live):
    found, done = run(live, "allreduce:1 pause allreduce:2 { allreduce:3 resume allreduce:4 }")
    assert told(found, "bytes", "sequence") == [[(4, 1)], [(12, 3), (16, 4)]]
    assert [it.arguments["args.sequence"] for it in done.named("ncclAllReduce", "rccl")] == [1, 4]


@pytest.mark.parametrize(
    ("options", "calls", "launchers"),
    [
        (["--kernel-trace"], [], []),
        (["--kernel-trace", "--rccl-trace"], None, ["ncclAllReduce", "ncclGroupEnd"]),
        (["--include-api", "ncclSend"], ["ncclSend"], None),
    ],
)
def test_the_kernels_are_told_whichever_calls_are_chosen(live, options, calls, launchers):
    found, done = run(live, "allreduce:1 { send:2:1 }", *options)
    assert sizes(found) == [[4], [8]]
    flows = [call.name for call, kernel in done.timeline.flows if kernel in found]
    assert calls in (None, [call.name for call in done.timeline.of("rccl")])
    assert launchers in (None, flows)
    assert done.total("unreported") == 0


def test_an_attachment_knows_what_came_before_it(live):
    with attach.running(live, "dormant", "rccl_script") as target:
        ask(target.process, ALONE + "allreduce:1 allreduce:2 wait")
        seen = []
        for _ in range(2):
            with target.attached() as attachment:
                ask(target.process, "allreduce:3 wait")
                seen += told(kernels(attachment.detach().timeline), "sequence", *PLACE)
            ask(target.process, "allreduce:4 wait")
    name = seen[0][0][1]
    assert name and seen == [[(3, name, 0, 4)], [(5, name, 0, 4)]]


def test_summary_spans_and_metrics_agree_on_bytes_and_bandwidth(live, rocspan):
    script = "allreduce:1000 allreduce:500 allgather:250 { send:100:1 recv:300:1 }"
    found, done = run(live, script, "-o", "out.otlp.jsonl")
    first, second, gather, both = (kernel.end - kernel.start for kernel in found)
    # Calls, bytes, time, the time that bandwidth is over, and the algorithm's and the bus's bytes.
    expected = {
        "ncclAllReduce": (2, 6000, first + second, first + second, 6000, 9000),
        "ncclAllGather": (1, 1000, gather, gather, 4000, 3000),
        "ncclSend": (1, 400, both // 4, both, 400, 400),
        "ncclRecv": (1, 1200, both - both // 4, both, 1200, 1200),
    }
    assert {row.pop("name"): row for row in rocspan.summary(done.trace)["collectives"]} == {
        name: {
            "calls": calls,
            "bytes": size,
            "total_ns": ns,
            "algorithm_bytes_per_second": pytest.approx(algorithm * 1e9 / over),
            "bus_bytes_per_second": pytest.approx(bus * 1e9 / over),
        }
        for name, (calls, size, ns, over, algorithm, bus) in expected.items()
    }
    assert re.search(
        r"2 +6.00kB +\S+MB/s +\S+MB/s +ncclAllReduce", rocspan("summary", done.trace).stdout
    )

    with exported(done.trace) as url:
        text = get(url)
    lint(text)
    names = [
        "calls",
        "size_bytes",
        "time_seconds",
        "measured_seconds",
        "algorithm_bytes",
        "bus_bytes",
    ]
    for column, name in enumerate(names):
        series = samples(text, f"rocm_collective_{name}_total")
        scale = 1e9 if name.endswith("seconds") else 1
        assert {labels["collective"]: round(value * scale) for labels, value in series} == {
            collective: row[column] for collective, row in expected.items()
        }

    spans = [it for it in read_spans(live.folder / "out.otlp.jsonl") if "ncclDev" in it.name]
    spans.sort(key=lambda span: span.start)
    prefix = "rocm.collective."
    one, _, _, group = (
        {key.removeprefix(prefix): it for key, it in span.attributes.items() if prefix in key}
        for span in spans
    )
    assert one == {
        "name": "ncclAllReduce",
        "bytes": 4000,
        "datatype": "ncclFloat32",
        "reduction": "ncclSum",
        "communicator": found[0].arguments["communicator"],
        "sequence": 1,
        "communicator_rank": 0,
        "communicator_size": 4,
        "algorithm_bytes_per_second": pytest.approx(4000e9 / first),
        "bus_bytes_per_second": pytest.approx(6000e9 / first),
    }
    assert group["bus_bytes_per_second"] == pytest.approx(1200e9 / both)
    assert group["group"].startswith("ncclSend bytes=400 peer=1 sequence=1; ncclRecv bytes=1200")


@pytest.mark.parametrize(
    ("before", "step", "options"),
    [
        ("", "allreduce:1", []),
        ("", "allreduce:1", ["--rccl-trace"]),
        ("capture allreduce:1 instantiate ", "replay:1", []),
    ],
)
def test_the_late_rank_is_known_where_times_could_not_tell(live, rocspan, before, step, options):
    """These kernels do not wait for each other, so they neither overlap nor end together."""

    def script(rank):
        # The late rank goes on only when the others are through.
        turn = "meet:turn{0}:3 sleep:20 {1} wait" if rank == 1 else "{1} wait meet:turn{0}:3"
        steps = (turn.format(n, step) + f" meet:end{n}:3" for n in range(4))
        return joined(rank, 3) + before + " ".join(steps)

    ranks = job(live.folder, live.program("rccl_script"), [*map(script, range(3))])
    done = (live.of("runtime") if before else live)(ranks, *options)
    said = rocspan("export", done.trace, "-o", "job.pftrace").stderr
    assert re.findall(r"rank \d came last to \d+ of \d+", said) == ["rank 1 came last to 4 of 4"]
    assert "never" not in said
    [late] = rocspan.summary(done.trace)["stragglers"]
    assert (late["rank"], late["came_last"]) == (1, 4) and late["late_ns"] > 80e6


def hung(live, rocspan, scripts, ranks=None, inherited=None):
    """What is said of a job in which each rank has a file, and stops after its script."""
    for rank, script in enumerate(scripts):
        command = [binary(), "run", "-o", f"rank{rank}.pftrace", "--", *live.program("rccl_script")]
        with live.started(command, env={"RANK": inherited or str(rank)}) as process:
            how = "nonblocking" if "settle" in script else "init"
            ask(process, joined(rank, ranks or len(scripts), how) + "allreduce:1 settle wait")
            first, _, blocks = script.partition("!")
            ask(process, first)
            if blocks:
                print("\n" + blocks, file=process.stdin, flush=True)
                hear(process)
                wait_until_asleep(process)
            process.terminate()
            process.wait()
    said = rocspan("summary", *sorted(live.folder.glob("rank*.pftrace"))).stderr
    lines = [line for line in said.splitlines() if "communicator" in line or "never" in line]
    return [re.sub(r"^rocspan: | of communicator c\w{12}", "", line) for line in lines]


def wait_until_asleep(process):
    def is_paused():
        children = Path(f"/proc/{process.pid}/task").glob("*/children")
        pids = [pid for file in children for pid in file.read_text().split()]
        return any(Path(f"/proc/{pid}/syscall").read_text().startswith("34 ") for pid in pids)

    wait_until("the program is in pause()", is_paused)


@pytest.mark.parametrize(
    ("scripts", "lines"),
    [
        (
            ["allreduce:9999 allgather:1", "", "allreduce:9999", "!allgather:9998"],
            [
                "rank 1 never called collective 2",
                "rank 3 never finished collective 2 (ncclAllGather, 39992 bytes)",
                "ranks 0, 2 never finished collective 2 (ncclAllReduce, 39996 bytes)",
            ],
        ),
        (
            ["pause resume", "{ recv:9999:0 } settle"],
            [
                "rank 0 is not seen to call message 1 from rank 0 to rank 1",
                "rank 1 never finished message 1 from rank 0 to rank 1 (ncclRecv, 39996 bytes)",
            ],
        ),
        (
            [
                f"capture allreduce:2 allreduce:3 instantiate replay:2 wait {it}"
                for it in ("", "block replay:2")
            ],
            [
                "rank 0 never launched replay 3 of collective 2",
                "rank 1 never finished replay 3 of collective 2 (ncclAllReduce, 8 bytes)",
            ],
        ),
        (["capture allreduce:2 instantiate allreduce:0", "allreduce:2 wait"], []),
    ],
    ids=["collectives", "non-blocking receive", "graph", "no hang"],
)
def test_after_a_hang_the_rank_that_never_came_is_named_first(live, rocspan, scripts, lines):
    assert hung(live, rocspan, scripts) == lines


def test_workers_that_inherit_one_rank_are_named_by_their_ids(live, rocspan):
    lines = hung(live, rocspan, ["allreduce:9999", ""], inherited="7")
    first, second = (
        rocspan.summary(it)["processes"][0]["pid"] for it in sorted(live.folder.glob("*.pftrace"))
    )
    assert lines == [
        f"process {second} of rank 7 never called collective 2",
        f"process {first} of rank 7 never finished collective 2 (ncclAllReduce, 39996 bytes)",
    ]


def test_a_rank_without_a_recording_is_not_blamed(live, rocspan):
    assert hung(live, rocspan, ["allreduce:9999"], ranks=3) == [
        "rank 0 never finished collective 2 (ncclAllReduce, 39996 bytes)",
        "no recording has ranks 1-2",
    ]


LOOKS = """
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <stdio.h>
    extern int ncclAllReduce() __attribute__((weak));
    static void look(void *handle) {
        void *found = dlsym(handle, "ncclAllGather");
        printf("%d%d ", !!found, !!dlerror());
    }
    int main(int count, char **words) {
        printf("%d ", !!ncclAllReduce);
        for (int word = 0; word < count; word++) {
            if (word) look(dlopen(words[word], RTLD_NOW | (word == 3 ? RTLD_GLOBAL : RTLD_LOCAL)));
            look(RTLD_DEFAULT), look(RTLD_NEXT), look(dlopen(0, RTLD_NOW));
        }
        return 0;
    }"""


def on_runtime(live):
    """Flags for a program that loads libraries of the runtime, which may have its own libc."""
    described = subprocess.check_output(["readelf", "-l", live.rig.path("plugins")], text=True)
    loader = Path(re.search(r"interpreter: (.*)\]", described)[1])
    return [f"-Wl,--disable-new-dtags,--dynamic-linker={loader},-rpath,{loader.parent}"]


def test_code_that_looks_for_rccl_finds_what_it_would_without_us(live):
    rccl, folder = live.rig.path("librccl.so"), live.folder
    program = compiled(folder / "looks", LOOKS, *on_runtime(live))
    done = live.alike([program, "libm.so.6", rccl, rccl])
    assert done.stdout == "0 " + "01 " * 7 + "10 " + "01 " * 3 + "10 " * 4
    without = compiled(folder / "without.so", LOOKS, "-shared", "-fPIC")
    linked = compiled(folder / "with.so", LOOKS, "-shared", "-fPIC", "-Wl,--no-as-needed", rccl)
    done = live.alike([live.rig.path("plugins"), without, linked])
    assert done.stdout == "0 01 01 01 1 10 10 01 "


def test_names_that_are_not_rccls_keep_their_meaning(live):
    source = """
        #include <stdio.h>
        long (*ncclSend)(long);
        double ncclGather(double a, long b, long c, long d, long e, long f, long g, long h, long i)
        { return a * FACTOR + b + g + 10 * h + 100 * i; }
        int main() {
            ncclSend = 0;
            return !printf("%.1f ", ncclGather(0.5, 1, 0, 0, 0, 0, 2, 3, 4));
        }"""
    libraries = [
        compiled(live.folder / f"{factor}.so", source, "-shared", "-fPIC", f"-DFACTOR={factor}")
        for factor in (1, 3)
    ]
    done = live.alike([live.rig.path("plugins"), live.rig.path("librccl_script.so"), *libraries])
    assert done.stdout == "433.5 434.5 " and not done.timeline.of("rccl")


def test_rccl_still_finds_its_own_file(live):
    rccl = live.rig.path("librccl.so")
    assert live([live.rig.path("rccl_script"), rccl], stdin="file\n").stdout == f"{rccl}\n"


@pytest.mark.parametrize("handle", ["RTLD_NEXT", "dlopen(RCCL, RTLD_NOW)"])
def test_beside_another_wrapper_each_call_is_seen_once_by_both(live, handle):
    source = """
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <stdio.h>
        int ncclAllReduce(long a, long b, long count, long d, long e, long f, long g) {
            printf("%ld ", count);
            return ((__typeof__(&ncclAllReduce))dlsym(HANDLE, __func__))(a, b, count, d, e, f, g);
        }"""
    flags = [f"-DHANDLE={handle}", f'-DRCCL="{live.rig.path("librccl.so")}"', "-shared", "-fPIC"]
    wrapper = compiled(live.folder / "wrapper.so", source, *flags)
    preloaded = f"{live.rig.env()['LD_PRELOAD']} {wrapper}"
    found, done = run(live, "allreduce:1 { allreduce:2 send:3:1 }", env={"LD_PRELOAD": preloaded})
    assert done.stdout == "1 2 \n" and sizes(found) == [[4], [8, 12]]
    assert len(done.named("ncclAllReduce", "rccl")) == 2


def test_pytorchs_kernels_tell_the_same_facts(rocspan, corpus, rig):
    trace = corpus / "kineto" / "mi300-resnet-train" / "resnet_act_checkpoint.json.gz"
    events = json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
    ours = [it["args"] for it in events if it.get("cat") == "kernel" and "dtype" in it["args"]]
    expected = Counter()
    for args in ours:
        size = {"BFloat16": 2, "Float": 4, "Long": 8, "Int": 4}[args["dtype"]]
        expected[args["Collective name"]] += args["In msg nelems"] * size
    rows = rocspan.summary(rocspan.export(trace))["collectives"]
    assert {row["name"][4:].lower(): row["bytes"] for row in rows} == expected != {}
    assert sum(row["calls"] for row in rows) == len(ours)
