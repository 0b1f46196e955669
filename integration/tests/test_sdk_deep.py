"""What the null GPU cannot produce, from the SDK's callback to the output.

The records are made up by `nullgpu/sdk/recorder.cpp`, and laid out by the SDK's own headers.
"""

import json
import os
import re
import subprocess
from collections import Counter

import pytest

from harness.places import installed
from harness.rig import one_runtime
from harness.sdk import Replay

pytestmark = one_runtime
KERNELS = 6
DECODER = os.environ.get("ROCSPAN_TEST_DECODER")


@pytest.fixture
def replay(live):
    return lambda *options, **more: Replay(live)("collectives", *options, **more)


@pytest.fixture
def sampled(tmp_path):
    """A real code object, in which every sample is at the instruction that ends the kernel."""
    source, code = tmp_path / "kernel.cl", tmp_path / "kernel.hsaco"
    source.write_text("kernel void twice(global int *x) {\n    *x *= 2;\n}\n")
    clang = installed("clang/bin")
    target = ["-target", "amdgcn-amd-amdhsa", "-mcpu=gfx942", "-nogpulib", "-O2", "-g"]
    subprocess.run([clang / "clang", *target, source, "-o", code], check=True)
    symbols = subprocess.check_output([clang / "llvm-nm", "--print-size", code], text=True)
    start, size = (int(it, 16) for it in re.search(r"(\w+) (\w+) T twice", symbols).groups())
    return {"code_object": str(code), "sampled_offset": start + size - 4}


def test_counters_are_summed_over_their_instances_on_each_kernel(replay):
    done = replay("--pmc", "sq_waves", "MeanOccupancyPerCU")
    done.assert_whole()
    assert len(done.timeline.flows) == KERNELS
    for kernel in done.timeline.of("kernel"):
        assert kernel.arguments["counters.SQ_WAVES"] == 1000 + kernel.arguments["dispatch_id"]
        assert kernel.arguments["counters.MeanOccupancyPerCU"] == 0.25


@pytest.mark.parametrize(
    ("options", "twist", "reason"),
    [
        (["--pmc", "NO_SUCH"], {}, "gfx942 has no counter NO_SUCH"),
        (["--pmc", "SQ_WAVES,TCC_HIT_sum"], {"counters_per_pass": 1}, "in one pass"),
        (["--pc-sampling-method", "host_trap"], {"can_sample": False}, "has no PC sampling"),
        (
            ["--pc-sampling-method", "stochastic", "--pc-sampling-interval", "1000"],
            {},
            "stochastic by cycles from 256 to 1073741824 in powers of two",
        ),
        (["--att"], {"thread_trace": __file__, "trace_callback": "unknown"}, "does not know"),
        (["--att"], {}, "no thread trace was taken"),
    ],
)
def test_what_cannot_be_had_is_a_failure_with_its_reason(replay, options, twist, reason):
    done = replay(*options, twist=twist, status=1)
    assert reason in done.stderr
    assert len(done.timeline.of("kernel")) == KERNELS, "the rest is traced all the same"


@pytest.mark.parametrize(("method", "each"), [("stochastic", 2), ("host_trap", 1)])
def test_samples_have_their_dispatch_call_instruction_and_line(replay, sampled, method, each):
    done = replay("--pc-sampling-method", method, twist={**sampled, "drops_per_kernel": 10})
    samples, kernels = done.timeline.of("sample"), done.timeline.of("kernel")
    assert sorted((it.start, it.correlation, it.arguments["dispatch_id"]) for it in samples) == [
        (it.start, it.correlation, it.arguments["dispatch_id"])
        for it in kernels
        for _ in range(each)
    ]
    assert len(samples) == each * KERNELS
    for sample in samples:
        assert sample.name == "s_endpgm"
        assert sample.arguments["source_line"].endswith("kernel.cl:3")
        assert sample.arguments["code_object_offset"] == sampled["sampled_offset"]
        assert int(sample.arguments["exec_mask"]) % 2**64 == 0x8000_0000_0000_00FF
    facts = "issued", "instruction_type", "stall_reason", "wave_count"
    states = Counter(tuple(sample.arguments.get(fact) for fact in facts) for sample in samples)
    expected = [(1, "DUAL_VALU", "NONE", 5), (0, "NO_INST", "SLEEP_WAIT", 31)]
    assert states == dict.fromkeys(expected if each == 2 else [(None,) * 4], KERNELS)
    facts = "wave_in_group", "snapshot.arb_state_issue_valu", "snapshot.dual_issue_valu"
    more = {tuple(sample.arguments.get(fact) for fact in facts) for sample in samples}
    assert more == ({(255, 0, 0), (0, 1, 0)} if each == 2 else {(0, None, None)})
    # The SDK's count of drops is a running total.
    assert done.timeline.facts("lost.invalid PC samples") == [KERNELS]
    assert done.total("records_lost") == KERNELS + 10 * KERNELS


@pytest.mark.parametrize(
    ("version", "shape"), [(10000, "plain"), (10201, "flags"), (10402, "structure")]
)
def test_thread_trace_is_saved_for_the_chosen_dispatches_under_rocprofv3s_names(
    replay, tmp_path, version, shape
):
    raw = tmp_path / "raw"
    raw.write_bytes(bytes(range(256)) * 5000)
    options = ["--att", "--att-shader-engine-mask", "0x5", "--att-target-cu", "3", "-d", "out"]
    options += [
        "--kernel-include-regex",
        "^nccl.*_(Generic|X)$",
        "--kernel-iteration-range",
        "[2-3]",
    ]
    twist = {"thread_trace": str(raw), "version": version, "trace_callback": shape}
    done = replay(*options, twist=twist)
    assert "cut short" not in done.stderr
    assert json.loads(done.stdout) == {"0": 3, "1": 5, "2": 256 << 20, "3": 15}
    saved = sorted((tmp_path / "out").glob("*.att"))
    named = [re.fullmatch(r"\d+_\d+_shader_engine_(\d)_(\d+)\.att", it.name) for it in saved]
    assert [match.groups() for match in named] == [("0", "2"), ("0", "3"), ("2", "2"), ("2", "3")]
    assert {file.read_bytes() for file in saved} == {raw.read_bytes()}
    assert "librocprof-trace-decoder.so is not installed" in done.stderr


@pytest.mark.parametrize("shape", ["flags", "structure"])
def test_a_thread_trace_that_has_filled_its_buffer_says_so(replay, shape):
    twist = {"thread_trace": __file__, "trace_callback": shape, "trace_flags": 3}
    assert replay("--att", twist=twist).gaps == [
        "a thread trace is cut short: raise --att-buffer-size"
    ]


@pytest.mark.skipif(not DECODER, reason="no registry has AMD's decoder: set ROCSPAN_TEST_DECODER")
def test_a_real_thread_trace_is_decoded_into_the_waves_that_rocprofv3_found(replay, corpus):
    case = corpus / "att/mi355x-small"
    [raw] = case.glob("*/*_shader_engine_0_*.att")
    options = ["--att", "--att-library-path", DECODER, "--kernel-include-regex", "timed"]
    found = replay(*options, twist={"thread_trace": str(raw)}).timeline
    waves = [json.loads(file.read_text())["wave"] for file in case.glob("ui_*/se0_sm*.json")]
    # The replay gives the same data for two engines.
    expected = 2 * [wave["end"] - wave["begin"] for wave in waves]
    assert sorted(it.end - it.start for it in found.of("wave")) == sorted(expected) != []
    assert len(found.of("instruction")) >= 2 * sum(len(it["instructions"]) for it in waves) > 0
