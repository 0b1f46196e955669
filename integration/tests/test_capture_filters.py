"""Each filter, live and in an export of the whole run, held against the device's log."""

import json

import pytest

from harness import excerpts, spans
from harness.attach import running
from harness.excerpts import grids, labelled, names, operations_by_range, total
from harness.live import ask
from harness.receiver import read_spans
from harness.rig import one_runtime

pytestmark = one_runtime

# The last kernels of "step" run after it has ended, while "idle" is open.
SCRIPT = """timed:2:1 copy malloc mark:outside
push:step timed:3:2 push:attention simple:4:3 copy mark:inside pop timed:5:4:2000000 pop
push:idle simple:6:5 wait pop
"""


@pytest.fixture(params=["run", "export"])
def filtered(request, live, rocspan):
    """Gives the trace of the script under some options, which must read back as it is."""

    def trace(*options):
        if request.param == "run":
            path = live("scripted", *options, stdin=SCRIPT).trace
        else:
            whole = live("scripted", "--sys-trace", stdin=SCRIPT).trace
            path = live.folder / "part.pftrace"
            default = [] if any(it.endswith("-trace") for it in options) else ["--runtime-trace"]
            rocspan("export", whole, "-o", path, *default, *options)
        found = excerpts.load(path)
        again = excerpts.load(rocspan.export(path, name="again.pftrace"))
        assert excerpts.content(again) == excerpts.content(found)
        assert total(again, "records_filtered") == total(found, "records_filtered")
        return found

    return trace


def test_kernels_and_ranges_without_calls(filtered, live):
    found = filtered("--kernel-trace", "--marker-trace")
    assert not found.of("hip", "hsa", "copy", "memory")
    assert operations_by_range(found) == {"step": 12, "attention": 4, "idle": 6}
    excerpts.assert_holds_without_launches(found, live.rig.device().kernels)


def test_a_copy_without_its_call_is_still_one_operation(filtered):
    found = filtered("--memory-copy-trace")
    assert not found.of("hip", "hsa", "kernel", "roctx")
    assert [copy.arguments["bytes"] for copy in found.of("copy")].count(8 << 20) == 2


def test_calls_without_work_owe_none(filtered):
    found = filtered("--hip-runtime-trace")
    assert names(found, "hip")["hipLaunchKernel"] == 20
    assert not found.of("kernel", "copy", "unreported", "roctx")


def test_calls_by_name_keep_the_kernels_of_other_calls(filtered, live):
    found = filtered("--include-api", "hipMalloc, HIPFREE", "--include-api", "hipMemcpy")
    assert names(found, "hip", "hsa") == {"hipMalloc": 2, "hipFree": 1, "hipMemcpy": 2}
    assert [call.name for call, _ in found.flows] == ["hipMemcpy"] * 2
    assert operations_by_range(found) == {"step": 13, "attention": 5, "idle": 6}
    excerpts.assert_holds_without_launches(found, live.rig.device().kernels)


def test_excluded_calls_leave_the_other_calls_and_all_the_work(filtered, live):
    found = filtered("--exclude-api", "hipMalloc,hipLaunchKernel", "--exclude-api", "hipfree")
    assert names(found, "hip") == {"hipMemcpy": 2, "hipDeviceSynchronize": 1}
    assert operations_by_range(found) == {"step": 13, "attention": 5, "idle": 6}
    excerpts.assert_holds_without_launches(found, live.rig.device().kernels)


def test_a_call_that_is_included_and_excluded_is_left_out(filtered):
    found = filtered("--include-api", "hipMalloc,hipFree", "--exclude-api", "hipMalloc")
    assert names(found, "hip") == {"hipFree": 1}


def test_one_of_hsa_s_tables(filtered):
    called = names(filtered("--hsa-amd-trace"), "hip", "hsa")
    assert called
    assert all(name.startswith("hsa_amd_") for name in called)


def test_naming_an_hsa_call_is_enough_to_get_it(filtered):
    found = filtered("--include-api", "hsa_amd_memory_pool_allocate")
    assert set(names(found, "hip", "hsa")) == {"hsa_amd_memory_pool_allocate"}


@pytest.mark.parametrize(
    "options",
    [
        ("--kernel-include-regex", "^simple"),
        ("--kernel-include-regex", "_kernel$", "--kernel-exclude-regex", "timed|other"),
    ],
)
def test_kernels_by_name(filtered, live, options):
    found = filtered(*options)
    assert names(found, "hip")["hipLaunchKernel"] == 20
    assert operations_by_range(found) == {"step": 5, "attention": 5, "idle": 6}
    assert total(found, "records_filtered") >= 10
    excerpts.assert_holds(found, labelled(live.rig.device().kernels, 3, 5))


def test_work_by_the_range_that_launched_it(filtered, live):
    found = filtered("--range-include-regex", "^step$")
    assert set(names(found, "roctx")) == {"step", "attention", "inside"}
    assert names(found, "hip")["hipLaunchKernel"] == 12
    assert operations_by_range(found) == {"step": 13, "attention": 5}
    excerpts.assert_holds(found, labelled(live.rig.device().kernels, 2, 3, 4))


def test_a_range_is_left_out_with_its_work(filtered, live):
    found = filtered("--range-exclude-regex", "attention")
    assert operations_by_range(found) == {"step": 8, "idle": 6}
    excerpts.assert_holds(found, labelled(live.rig.device().kernels, 1, 2, 4, 5))


def test_a_range_chooses_kernels_also_when_only_they_are_kept(filtered, live):
    found = filtered("--kernel-trace", "--range-include-regex", "attention")
    assert not found.of("roctx", "hip")
    excerpts.assert_holds_without_launches(found, labelled(live.rig.device().kernels, 3))


def test_a_live_trace_does_not_record_calls_that_nothing_needs(live):
    found = excerpts.load(live("death _exit 0", "--include-api", "hipMalloc", status=7).trace)
    assert total(found, "records_filtered") < 100, "it calls hipGetDevice 100 times"


def test_a_time_window_in_an_export(live, rocspan):
    script = "push:all push:early timed:20:1:1000000 pop wait timed:20:2:1000000 wait pop\n"
    whole = live("scripted", stdin=script)
    [process], ran = whole.named("Process", "rocspan"), live.rig.device().kernels
    start, end = ((it.start + it.end) // 2 - process.start for it in (ran[25], ran[30]))
    rocspan("export", whole.trace, "-o", "part.pftrace", "--time-window", f"{start}ns:{end}ns")
    found = excerpts.load(live.folder / "part.pftrace")
    assert excerpts.shown_of(found, ran) == ran[25:31]
    assert operations_by_range(found) == {"all": 6}
    [(kept,), (recorded,)] = found.of("roctx"), whole.named("all", "roctx")
    assert (kept.start, kept.end) == (recorded.start, recorded.end)


def test_a_time_window_in_a_live_trace(live):
    command = live.command("scripted", ["--time-window", "500ms:"])
    with live.started(command) as process:
        ask(process, "push:all push:early timed:3:1 wait pop")
        ask(process, "sleep:600 timed:4:2 wait pop")
        found = excerpts.load(live.finish(process).trace)
    [begins] = (item.start for item in found.of("rocspan") if item.name == "Process")
    ran = live.rig.device().kernels
    assert excerpts.shown_of(found, ran) == [it for it in ran if it.end >= begins]
    assert grids(found)[2] == 4
    [kept] = (item for item in found.of("roctx") if item.name == "all")
    assert kept.start <= ran[0].start


def test_each_attachment_has_its_own_filter(live):
    with running(live, "dormant", "scripted") as target:
        ask(target.process, "wait")
        traces = []
        for options in (["--range-include-regex", "attention"], ["--include-api", "hipFree"]):
            with target.attached(*options) as attachment:
                ask(target.process, SCRIPT.replace("\n", " "))
                traces.append(excerpts.load(attachment.detach().trace))
    assert names(traces[1], "hip") == {"hipFree": 1}
    ran = live.rig.device().kernels
    excerpts.assert_holds(traces[0], labelled(ran[:20], 3))
    excerpts.assert_holds_without_launches(traces[1], ran[20:])


def test_a_summary_is_filtered_alike_and_finds_no_fault(live, rocspan):
    options = "--kernel-exclude-regex", "timed", "--include-api", "hipMalloc"
    done = rocspan("summary", live("scripted", stdin=SCRIPT).trace, "--json", "--check", *options)
    assert [kernel["calls"] for kernel in json.loads(done.stdout)["kernels"]] == [10]


def test_spans_are_filtered_alike(live):
    options = "--kernel-include-regex", "simple", "-o", "out.otlp.jsonl"
    done = live("scripted", *options, stdin=SCRIPT)
    assert "filtered out 10 records" in done.stderr
    sent = read_spans(live.folder / "out.otlp.jsonl")
    spans.assert_sound(sent)
    assert len(spans.of_category(sent, "kernel")) == 10
    assert [it.attributes["rocm.gpu.kernels"] for it in sent if it.name == "step"] == [4]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--include-api", "hipMalloc,hipMemcopy"], "the nearest is hipMemcpy"),
        (["--include-api", ","], "names no function"),
        (["--exclude-api", "hipEventQeury"], "the nearest is hipEventQuery"),
        (["--kernel-include-regex", "gemm("], "unclosed group"),
        (["--time-window", "5s:2s"], "must end after it starts"),
        (["--collection-period", "1:2"], "DELAY:LENGTH:REPEAT"),
        (["--collection-period", "1:0:1"], "LENGTH must be more than 0"),
        (["--collection-period", "1:1:0", "5:1:1"], "never ends"),
        (["--flush-interval", "0"], "more than 0"),
        (["--rotate", "500"], "at least 10KB"),
        (["--last", "1s", "--rotate", "1MB"], "cannot be used with"),
        (["--last", "1s", "-o", "out.otlp.jsonl"], "is for Perfetto files"),
    ],
)
def test_a_mistake_is_named_before_anything_is_run_or_replaced(live, options, words):
    live.trace.write_text("older")
    done = live(["touch", "ran"], *options, status=None)
    assert done.status != 0
    assert words in done.stderr
    assert live.trace.read_text() == "older"
    assert not (live.folder / "ran").exists()
