"""Processes keep their whole title, and are told apart where they inherit one rank."""

import shutil

from harness.receiver import read_spans
from harness.rig import one_runtime
from harness.trace_processor import query

TITLES = ["VLLM::Worker_TP0", "VLLM::Worker_TP1"]


@one_runtime
def test_workers_that_take_a_title_after_their_first_kernel(live, rocspan):
    script = '"$0" "$1" & "$0" "$2"; wait'
    options = ["-o", "out.otlp.jsonl", "--flush-interval", "20ms"]
    live(["sh", "-c", script, live.rig.path("titled"), *TITLES], *options, env={"RANK": "3"})
    [written], [spans] = (live.folder.glob(f"out*{it}") for it in (".pftrace", ".jsonl"))
    for trace in (written, rocspan.export(written, name="again.pftrace")):
        processes, rows = query(
            trace,
            "select name from process where pid > 0 order by name",
            "select name from track where name glob '* steps' order by name",
        )
        for found in (processes, rows):
            assert [it["name"].split()[:3] for it in found] == [["Rank", "3:", it] for it in TITLES]
    assert sorted(it["name"] for it in rocspan.summary(written)["processes"]) == TITLES
    text = rocspan("summary", written).stdout
    assert all(f"rank 3 {title} step" in text for title in TITLES)
    steps = [it for it in read_spans(spans) if it.name == "step"]
    assert sorted(it.resource["service.name"] for it in steps) == sorted(3 * TITLES)


@one_runtime
def test_a_long_name_is_whole_and_arguments_stay_out(live, rocspan):
    program = shutil.copy(live.rig.path("titled"), live.folder / "a_program_with_a_long_name")
    done = live([program, "VLLM::EngineCore_DP0 --key CANARY"], "-o", "out.otlp.jsonl")
    assert any(
        "a_program_with_a_long_name" in it.arguments.values() for it in done.timeline.of("rocspan")
    )
    assert rocspan.summary(done.trace)["processes"][0]["name"] == "VLLM::EngineCore_DP0"
    assert "CANARY" not in (live.folder / "out.otlp.jsonl").read_text()
