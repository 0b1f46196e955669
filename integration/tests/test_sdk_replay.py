"""Callbacks that the real rocprofiler-sdk made, played to the probe where there is no SDK."""

from collections import Counter

import pytest

from harness import device_log
from harness.rig import one_runtime
from harness.sdk import RECORDED, Replay
from harness.sdk_replay import ENTER, read

pytestmark = one_runtime
HIP, SCRATCH = 5, 11


@pytest.fixture
def replay(live):
    return Replay(live)


def begun(recording, kind):
    lines = read(RECORDED / f"{recording}.jsonl.gz")[1:]
    return Counter(it["name"] for it in lines if (it["kind"], it["phase"]) == (kind, ENTER))


@pytest.mark.parametrize("recording", ["mixed", "scratch", "collectives"])
def test_calls_and_kernels_are_those_of_the_recorded_run(replay, recording):
    done = replay(recording)
    done.assert_whole()
    found = done.timeline
    assert found.facts("rocspan_source") == ["sdk"]
    assert Counter(call.name for call in found.of("hip")) == begun(recording, HIP)
    assert len(found.of("scratch")) == begun(recording, SCRATCH).total()
    assert len(found.flows) == len(found.of("kernel", "copy"))

    device = device_log.read(RECORDED / f"{recording}.log").dispatches
    assert found.of("kernel")
    for kernel in found.of("kernel"):
        grid = tuple(kernel.arguments[f"grid_{axis}"] for axis in "xyz")
        duration = kernel.end - kernel.start
        device.remove(
            next(it for it in device if it.grid == grid and abs(it.end - it.start - duration) < 100)
        )
        assert kernel.track.number("GPU") == 0
        assert kernel.track.number("Stream") is not None
        assert kernel.arguments["sgpr_count"] > 0


def test_arguments_results_and_copies(replay):
    found = replay("mixed").timeline
    first = next(call for call in found.of("hip") if call.name == "hipMalloc").arguments
    assert (first["args.size"], first["result"]) == (64 << 20, 0)
    assert first["args.ptr"] in {it.arguments["address"] for it in found.of("memory")}
    copies = [(call, work) for call, work in found.flows if work.category == "copy"]
    plain = [(call, work) for call, work in copies if call.name in ("hipMemcpy", "hipMemcpyAsync")]
    assert len({call.arguments["args.kind"] for call, _ in plain}) >= 3
    for call, work in plain:
        assert work.arguments["bytes"] == call.arguments["args.sizeBytes"]
        if (kind := call.arguments["args.kind"]) != "Default":
            assert work.name.replace(" ", "").lower() == f"copy{kind}".lower()


def test_work_is_on_its_gpu_where_others_are_forbidden(replay):
    def places(twist):
        work = replay("mixed", twist=twist).timeline.of("kernel", "copy")
        return Counter((it.name, it.track.number("GPU")) for it in work)

    assert places({"forbidden_gpus": 3}) == places({})


def test_rccl_calls_have_communicator_size_and_type(replay):
    calls = replay("collectives").timeline.of("rccl")
    names = ["ncclGroupStart", "ncclSend", "ncclGroupEnd", "ncclCommDestroy"]
    assert [call.name for call in calls] == ["ncclAllReduce"] * 3 + names
    for call, expected in [
        (calls[0], {"count": 1024, "datatype": "ncclFloat16", "op": "ncclMax", "bytes": 2048}),
        (calls[4], {"count": 10, "datatype": "ncclInt64", "peer": 3, "bytes": 80}),
    ]:
        expected |= {"comm": 0xC0FFEE, "stream": 1}
        assert {name: call.arguments[f"args.{name}"] for name in expected} == expected
    assert [call.arguments["result"] for call in calls] == [0] * 6 + [4]


def test_without_hip_calls_the_flows_leave_from_rccls(replay):
    found = replay("collectives", "--rccl-trace", "--kernel-trace").timeline
    assert found.of("hip") == []
    joined = [(call.name, work.name, work.track.number("Stream")) for call, work in found.flows]
    kernel = "ncclDevKernel_Generic", 1
    assert sorted(joined) == [("ncclAllReduce", *kernel)] * 3 + [("ncclGroupEnd", *kernel)]


def test_over_otlp_a_collectives_kernel_is_under_its_rccl_call(replay, receiver):
    replay("collectives", "--otlp", receiver.http)
    spans = {span.span_id: span for span in receiver.spans()}
    kernels = [span for span in spans.values() if span.name == "ncclDevKernel_Generic"]
    above = sorted(spans[spans[kernel.parent_id].parent_id].name for kernel in kernels)
    assert above == ["ncclAllReduce"] * 3 + ["ncclGroupEnd"]


def test_an_sdk_of_another_abi_is_left_alone(replay):
    done = replay("collectives", twist={"version": 600})
    assert "`runtime` source is used" in done.stderr
    assert "0.6.0" in done.stderr
    assert done.timeline.of("rccl", "kernel") == []
    refused = replay("collectives", "--pmc", "SQ_WAVES", twist={"version": 600}, status=1)
    assert "error: the program has rocprofiler-sdk 0.6.0" in refused.stderr


def test_an_attachment_by_the_sdk_starts_our_contexts_again(replay):
    assert len(replay("collectives", twist={"attached": True}).timeline.flows) == 6
