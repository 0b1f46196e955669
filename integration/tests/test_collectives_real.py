"""Two processes on the real RCCL. Its kernels take their time on the null GPU, and move nothing."""

import re
from contextlib import ExitStack
from dataclasses import replace

import pytest

from harness import apps
from harness.collectives import job, joined, kernels, told
from harness.command import binary
from harness.live import hear

pytestmark = [pytest.mark.apps, apps.on_hip7]

KINDS = [
    ("allreduce:1000", "ncclAllReduce", 4000),
    ("allgather:2000", "ncclAllGather", 8000),
    ("reducescatter:3000", "ncclReduceScatter", 12000),
    ("broadcast:4000:1", "ncclBroadcast", 16000),
    ("bcast:5000:0", "ncclBcast", 20000),
    ("type:9 reduce:600000:1", "ncclReduce", 1200000),
    ("type:4 alltoall:70", "ncclAllToAll", 560),
    ("alltoallv:80", "ncclAllToAllv", 1280),
    ("gather:90:0", "ncclGather", 720),
    ("scatter:100:1", "ncclScatter", 800),
]


def test_every_collective_has_its_bytes_and_the_rank_that_is_held_back_is_named(live, rocspan):
    def script(rank):
        peer = 1 - rank
        words = f"device:{rank} " + joined(rank) + " ".join(word for word, *_ in KINDS)
        words += f" type:7 {{ allreduce:11 send:12:{peer} recv:12:{peer} }} wait"
        words += " capture allreduce:13 allgather:14 instantiate replay:2 wait"
        for turn in range(3):
            words += f" meet:turn{turn}:2 sleep:{1000 * rank} allreduce:15 wait"
        return words + f" split:0:{peer} allreduce:16 wait"

    app = apps.rccl("rccl_script", processes=True)
    done = replace(app, words=job(live.folder, app.words, [script(0), script(1)])).traced(live)
    assert re.findall(r"^\d+ .*", done.stdout, re.MULTILINE) == []
    done.assert_whole()
    names = []
    for rank in range(2):
        found = kernels(done.timeline, rank)
        assert told(found, "collective", "bytes", "sequence") == [
            *([(name, size, n)] for n, (_, name, size) in enumerate(KINDS, 1)),
            [("ncclAllReduce", 44, 11), ("ncclSend", 48, 1), ("ncclRecv", 48, 1)],
            *[[("ncclAllReduce", 52, 12)], [("ncclAllGather", 56, 13)]] * 2,
            *([("ncclAllReduce", 60, n)] for n in (14, 15, 16)),
            [("ncclAllReduce", 64, 1)],
        ]
        places = [
            (k.arguments["communicator_rank"], k.arguments["communicator_size"]) for k in found
        ]
        assert places == [(rank, 2)] * (len(found) - 1) + [(1 - rank, 2)]
        names.append([kernel.arguments["communicator"] for kernel in found])
    assert names[0] == names[1] and len(set(names[0])) == 2

    said = rocspan("export", done.trace, "-o", "job.pftrace").stderr
    assert re.search(r"rank (\d) came last to \d+ of (\d+) ", said).groups() == ("1", "19")
    assert "never" not in said
    late = rocspan.summary(done.trace)["stragglers"][0]
    assert late["rank"] == 1 and late["late_ns"] > 2e9


def test_a_non_blocking_communicator_has_its_collectives_too(live):
    def script(rank):
        words = f"device:{rank} " + joined(rank, how="nonblocking") + "allreduce:10 settle "
        words += f"{{ send:20:{1 - rank} recv:20:{1 - rank} }} settle allgather:30 settle"
        return words + " wait meet:end:2"

    app = apps.rccl("rccl_script", processes=True)
    done = replace(app, words=job(live.folder, app.words, [script(0), script(1)])).traced(live)
    done.assert_whole()
    for rank in range(2):
        assert told(kernels(done.timeline, rank), "collective", "bytes", "sequence") == [
            [("ncclAllReduce", 40, 1)],
            [("ncclSend", 80, 1), ("ncclRecv", 80, 1)],
            [("ncclAllGather", 120, 2)],
        ]


def test_the_rank_that_never_calls_is_named_after_the_hang(live, rocspan):
    """The ranks use dlsym. The null GPU would not wait for a peer, so a stream is held."""
    app = apps.rccl("rccl_script", "librccl.so.1", processes=True)
    with ExitStack() as stack:
        runs = []
        for rank, last in enumerate(["block allreduce:1024", ""]):
            command = [str(binary()), "run", "-o", f"rank{rank}.pftrace", "--", *app.words]
            run = stack.enter_context(live.started(command, 2, {**app.env, "RANK": str(rank)}))
            script = f"device:{rank} {joined(rank)} allreduce:1 allgather:2 wait {last} meet:end:2"
            print(script, file=run.stdin, flush=True)
            runs.append(run)
        for run in runs:
            while hear(run):
                pass
        for run in runs:
            run.terminate()
            run.wait()
    for command in (["summary"], ["export", "-o", "job.pftrace"]):
        said = rocspan(*command, "rank0.pftrace", "rank1.pftrace").stderr
        assert re.findall(r"rocspan: (.* never .*) of communicator c\w{12}(.*)", said) == [
            ("rank 1 never called collective 3", ""),
            ("rank 0 never finished collective 3", " (ncclAllReduce, 4096 bytes)"),
        ]
