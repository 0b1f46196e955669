"""Stacks in Perfetto files, spans and the summary."""

import os
from collections import Counter

import pytest

from harness import stacks
from harness.live_kernels import assert_as_run, in_timeline
from harness.receiver import read_spans
from harness.rig import one_runtime
from harness.spans import of_category
from harness.stacks import SOURCES, Frame, cpython, loadable_runtime
from harness.trace_processor import IMPORT_ERRORS, query

SITUATIONS = SOURCES / "situations.py"
PACKAGE = """
import launcher

def twice():
    for _ in range(2):
        launcher.hip.hipModuleLaunchKernel(*launcher.arguments(500))
"""

needs_v58 = pytest.mark.skipif(
    not os.environ.get("ROCSPAN_TEST_TRACE_PROCESSOR"),
    reason="weighted stacks need Perfetto v58 or later: set ROCSPAN_TEST_TRACE_PROCESSOR",
)


def python(live, situations, *options):
    program = [cpython("3.12"), SITUATIONS, *situations.split()]
    return live(program, "--stacks", "python", *options, env=stacks.launcher_env(live.rig))


def native(live, *options):
    return live("lines", "--stacks", "native", *options)


def counted(*traces):
    found = (it for trace in traces for it in stacks.operations(trace))
    return Counter((it.name, it.grid_x, tuple(it.stack), it.weight) for it in found)


@one_runtime
def test_times_and_flows_are_right_also_where_stacks_are_unknown(live):
    done = live("streams", "--stacks", "native")
    done.assert_whole()
    assert all(it.stack for it in stacks.operations(done.trace))
    weights = Counter(it.weight for it in stacks.operations(done.trace))
    work = [*done.timeline.of("kernel"), *done.timeline.of("copy")]
    assert weights == Counter(it.end - it.start for it in work)
    assert_as_run(in_timeline(done.timeline), live.rig.device().kernels)


@needs_v58
@loadable_runtime
@pytest.mark.parametrize("language", ["python", "native"])
def test_perfetto_has_each_stack_and_a_flame_graph_of_gpu_time(live, language):
    done = python(live, "calls names deep") if language == "python" else native(live)
    errors, slices, sites, flames = query(
        done.trace,
        IMPORT_ERRORS,
        """select callsite_id, weight, dur from slice
        left join __intrinsic_track_event_callstacks c on c.slice_id = slice.id
        where category in ('kernel', 'copy')""",
        """select c.id, c.parent_id, f.name, s.source_file, s.line_number,
            m.name as binary, f.rel_pc
        from stack_profile_callsite c join stack_profile_frame f on f.id = c.frame_id
        join stack_profile_mapping m on m.id = f.mapping
        left join stack_profile_symbol s using (symbol_set_id)""",
        # The UI makes its flame graph with this macro.
        """include perfetto module callstacks.stack_profile;
        select name, sum(self_value) as ns from _callstacks_for_callsites_weighted!(
            (select callsite_id, weight as value from __intrinsic_track_event_callstacks))
        where self_value > 0 group by name""",
    )
    assert not errors
    by_id = {site["id"]: site for site in sites}

    def stack(site_id):
        while site := by_id.get(site_id):
            address = (site["binary"], site["rel_pc"]) if site["binary"] else ()
            yield Frame(site["name"], site["source_file"], site["line_number"], *address)
            site_id = site["parent_id"]

    written = stacks.operations(done.trace)
    assert all(it["weight"] == it["dur"] for it in slices)
    assert Counter(
        (tuple(stack(it["callsite_id"]))[::-1], it["weight"]) for it in slices
    ) == Counter((tuple(it.stack), it.weight) for it in written)
    innermost = Counter()
    for it in written:
        innermost[it.stack[-1].function] += it.weight
    assert {it["name"]: it["ns"] for it in flames} == innermost


@loadable_runtime
@pytest.mark.parametrize("language", ["python", "native"])
def test_a_file_reads_back_with_its_stacks(live, rocspan, language):
    done = python(live, "generators names deep") if language == "python" else native(live)
    assert counted(rocspan.export(done.trace, name="again.pftrace")) == counted(done.trace)


@loadable_runtime
def test_each_piece_has_its_own_stacks(live, rocspan):
    done = python(
        live, "calls generated_code threads", "--rotate", "10KB", "--flush-interval", "10ms"
    )
    pieces = sorted(live.folder.glob("out*.pftrace"))
    assert sum(bool(stacks.recorded(piece)) for piece in pieces) > 1
    seen = stacks.seen_by_python(done.stdout)
    assert stacks.recorded(*pieces) == seen
    assert stacks.recorded(rocspan.export(*pieces, name="whole.pftrace")) == seen


@loadable_runtime
def test_a_line_is_the_innermost_outside_packages(live, rocspan):
    (live.folder / "site-packages").mkdir()
    (live.folder / "site-packages/package.py").write_text(PACKAGE)
    stacks.build_helper(live.folder)
    done = python(live, "in_a_package without_python", "-o", "spans.otlp.jsonl")
    line = stacks.line_with(SITUATIONS, '    package["twice"]()')

    ns = [it.end - it.start for it in sorted(done.timeline.of("kernel"), key=lambda it: it.start)]
    summary = rocspan.summary(done.trace)
    assert summary["source_lines"] == [
        {"file": str(SITUATIONS), "line": line, "function": "in_a_package"}
        | {"kernels": 2, "copies": 0, "gpu_ns": sum(ns[:2])}
    ]
    assert summary["without_source_line"] == {
        "no_own_frame": {"kernels": 2, "copies": 0, "gpu_ns": sum(ns[2:4])},
        "no_stack": {"kernels": 3, "copies": 0, "gpu_ns": sum(ns[4:])},
    }
    text = rocspan("summary", done.trace).stdout
    assert f"situations.py:{line} in_a_package" in text
    assert "3 operations) has no stack" in text
    assert "2 operations) has no line outside installed code" in text

    exported = rocspan.export(done.trace, name="again.otlp.jsonl")
    code = {"code.file.path": str(SITUATIONS), "code.line.number": line}
    for file in (live.folder / "spans.otlp.jsonl", exported):
        spans = sorted(of_category(read_spans(file), "kernel"), key=lambda it: it.start)
        found = [{k: v for k, v in it.attributes.items() if k.startswith("code.")} for it in spans]
        assert found == [{**code, "code.function.name": "in_a_package"}] * 2 + [{}] * 5


@one_runtime
def test_without_the_option_there_are_no_stacks_and_no_lines(live, rocspan):
    trace = live("lines").trace
    assert {(*it.stack, it.weight) for it in stacks.operations(trace)} == {(None,)}
    summary = rocspan.summary(trace)
    assert (summary["source_lines"], summary["without_source_line"]) == ([], None)
    assert "Source lines" not in rocspan("summary", trace).stdout
