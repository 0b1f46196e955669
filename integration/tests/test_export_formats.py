"""rocprofv3's JSON, PyTorch's and roctracer's traces, and rpd files come out as they went in."""

import gzip
import json
from collections import Counter

import pytest

from harness import timeline
from harness.corpus import cases
from harness.exactness import assert_exact
from harness.packets import decompressed
from harness.reference.rocprofv3_csv import rows
from harness.samples import SAMPLES, picture, sample

MATMUL = "roctracer-text/gfx942-matmul-all-forms"


@pytest.fixture
def exact(rocspan, tmp_path):
    """Exports a sample, checks all of the result, and returns it."""

    def export(name):
        input = sample(name, tmp_path / "in")
        trace = rocspan.export(input)
        assert b"CANARY" not in decompressed(trace)
        return assert_exact(trace, input, arguments=True)

    return export


def details(found, name):
    recorded = found.of("hip", "roctx", "kernel", "copy", "scratch", "code_object", "sample")
    [item] = (item for item in recorded if item.name == name)
    return item.arguments


def grid(arguments):
    return [arguments[f"grid_{axis}"] for axis in "xyz"]


@cases(
    "rocprofv3-json/*",
    "same-run/*/*.json",
    "kineto/*/*",
    "roctracer-text/golden/*",
    f"{MATMUL}/input_results*",
    "rpd/*",
)
def test_a_real_recording(rocspan, corpus, case):
    trace = rocspan.export(corpus / case)
    found = assert_exact(trace, corpus / case)
    assert sum(found.facts("records_lost")) == 0
    assert b"CANARY" not in decompressed(trace)


def test_roctracers_totals_equal_rocprofs_statistics(rocspan, corpus):
    found = timeline.load(rocspan.export(corpus / MATMUL))
    tables = {"hip_stats": "hip", "hsa_stats": "hsa", "stats": "kernel", "copy_stats": "copy"}
    for table, category in tables.items():
        calls, total = Counter(), Counter()
        for item in found.of(category):
            name = item.name.title().replace(" ", "") if category == "copy" else item.name
            calls[name] += 1
            total[name] += item.end - item.start
        assert {name: (calls[name], total[name]) for name in calls} == {
            row["Name"]: (int(row["Calls"]), int(row["TotalDurationNs"]))
            for row in rows(corpus / MATMUL / f"results.{table}.csv")
        }


@cases("same-run/*")
def test_the_formats_of_one_run_give_the_same_slices_and_flows(rocspan, corpus, case):
    categories = "hip", "hsa", "roctx", "kernel", "copy", "memory", "scratch"

    def drawn(pattern):
        found = timeline.load(rocspan.export(*sorted((corpus / case).glob(pattern))))
        keys = {
            item.id: (item.category, item.full_name, item.start, item.end, item.track.pid)
            for item in found.of(*categories)
        }
        return Counter(keys.values()), Counter((keys[a.id], keys[b.id]) for a, b in found.flows)

    slices, flows = drawn("*.db")
    assert flows
    assert drawn("*.json") == drawn("*.csv") == (slices, flows)


def test_all_of_rocprofv3s_json(exact):
    found = exact("rocprofv3.json")
    assert (found.facts("program"), found.facts("host")) == (["train"], ["node1"])
    scale = details(found, "scale")
    assert (scale["counters.SQ_WAVES"], scale["counters.FETCH_SIZE"]) == (128, 0.25)
    assert (grid(scale), scale["lds_bytes"], scale["sgpr_count"]) == ([4096, 2, 1], 512, 16)
    assert details(found, "attention")["dispatch_id"] == 2
    assert details(found, "hipMemcpy")["result"] == 1
    assert details(found, "Copy host to device")["bytes"] == 1024
    assert details(found, "Allocate scratch")["bytes"] == 65536
    assert details(found, "Load code object")["load_bytes"] == 8192
    stalled = details(found, "s_waitcnt vmcnt(0)")
    assert (stalled["stall_reason"], stalled["source_line"]) == ("WAITCNT", "scale.hip:12")


def test_a_pytorch_trace(exact):
    found = exact("kineto.json")
    assert found.facts("properties.rank") + found.facts("properties.world_size") == [3, 8]
    assert found.facts("unix_ns") == [1735632360000000000 + 7203669603000001]
    assert found.facts("origin") == ["recorded"]
    assert details(found, "aten::mm")["args.input_dims"] == "[[8,4],[4,2]]"
    assert details(found, "hipExtModuleLaunchKernel")["args.collective_name"] == "allreduce"
    assert grid(details(found, "gemm")) == [256, 2, 1]
    assert grid(details(found, "ncclDevKernel_Generic")) == [512, 1, 1]
    assert details(found, "Copy device to host")["bytes"] == 2560
    assert [value for values in found.counters.values() for _, value in values] == [4096]


def test_a_pytorch_trace_whose_process_has_a_name_for_an_id(rocspan, tmp_path):
    text = (SAMPLES / "kineto.json").read_text()
    (tmp_path / "named.json").write_text(text.replace('"pid": 80', '"pid": "rank 0 (python)"'))
    named = timeline.load(rocspan.export(tmp_path / "named.json"))
    assert named.facts("program") == ["rank 0 (python)"]
    assert (len(named.of("hip")), len(named.of("roctx")), len(named.flows)) == (3, 2, 3)


def test_roctracers_lines_among_a_programs(exact):
    found = exact("roctracer.txt")
    assert grid(details(found, "demo::scale")) == [256, 2, 1]
    assert details(found, "Copy device to host")["bytes"] == 4096
    assert details(found, "epoch")["scope"] == "process"


def test_roctracers_output_of_a_program_that_died(rocspan, tmp_path):
    text = (SAMPLES / "roctracer.txt").read_text()
    (tmp_path / "log").write_text(text[: text.index("sizeBytes")])
    found = timeline.load(rocspan.export(tmp_path / "log"), arguments=True)
    assert [item.arguments["rocspan_unfinished"] for item in found.of("roctx")] == [1, 1]
    assert found.facts("records_lost") == [1]


def test_runs_that_were_appended_to_an_rpd_file(exact):
    found = exact("rpd.sql")
    assert len({work.track.process for _, work in found.flows}) == 2
    assert [grid(work.arguments) for work in found.of("kernel")] == [[256, 2, 1]] * 2


def mapped(value, key=str, number=lambda number: number):
    if isinstance(value, dict):
        return {key(name): mapped(inner, key, number) for name, inner in value.items()}
    # Shapes and grids are kept as the text that they are.
    if isinstance(value, list) and all(isinstance(inner, dict) for inner in value):
        return [mapped(inner, key, number) for inner in value]
    return number(value) if isinstance(value, int | float) else value


RESAVED = {
    "gzipped": lambda data: gzip.compress(json.dumps(data).encode()),
    "sorted keys": lambda data: json.dumps(data, sort_keys=True).encode(),
    "BOM and CRLF": lambda data: (
        json.dumps(data, indent=2).replace("\n", "\r\n").encode("utf-8-sig")
    ),
    "UTF-16": lambda data: json.dumps(data, ensure_ascii=False).encode("utf-16"),
    "quoted numbers": lambda data: json.dumps(mapped(data, number=str)).encode(),
    "upper case": lambda data: json.dumps(mapped(data, key=str.upper)).encode(),
}


@pytest.mark.parametrize("name", ["rocprofv3.json", "kineto.json"])
@pytest.mark.parametrize("way", RESAVED)
def test_json_that_a_person_saved_again(rocspan, tmp_path, name, way):
    (tmp_path / "again").write_bytes(RESAVED[way](json.loads((SAMPLES / name).read_text())))
    again, clean = (
        rocspan.export(tmp_path / "again"),
        rocspan.export(SAMPLES / name, name="b.pftrace"),
    )
    assert again.read_bytes() == clean.read_bytes() or picture(again) == picture(clean)


def test_numbers_that_json_has_no_spelling_for(rocspan, tmp_path):
    text = (SAMPLES / "kineto.json").read_text()
    bare = text.replace('"correlation": 3}', '"correlation": 3, "memory bandwidth (GB/s)": inf}')
    (tmp_path / "kineto").write_text(bare)
    assert_exact(rocspan.export(tmp_path / "kineto"), SAMPLES / "kineto.json")
    (tmp_path / "ours").write_text((SAMPLES / "rocprofv3.json").read_text().replace("0.25", "NaN"))
    assert_exact(rocspan.export(tmp_path / "ours"), SAMPLES / "rocprofv3.json")


def test_a_json_file_of_two_processes_with_their_records_first(rocspan, tmp_path):
    text = (SAMPLES / "rocprofv3.json").read_text()
    texts = text, text.replace('"pid": 70', '"pid": 170').replace("scale(", "shift(")
    both = [json.loads(text)["rocprofiler-sdk-tool"][0] for text in texts]
    # Enough to be read in several blocks.
    both[0]["host_functions"] = ["é" * 1001] * 500
    file = tmp_path / "both.json"
    file.write_text(json.dumps({"rocprofiler-sdk-tool": both}, sort_keys=True, ensure_ascii=False))
    assert len(assert_exact(rocspan.export(file), file).flows) == 6
