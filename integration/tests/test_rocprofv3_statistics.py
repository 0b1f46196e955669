"""rocprofv3's statistics, its summary, and its ways to name kernels and agents."""

import os
import statistics

import pytest

from harness.reference.rocprofv3_csv import rows
from harness.reference.rocprofv3_results import load
from harness.synthetic import Run

SYMBOL = "_ZN4demo6reduceIfEEvPT_"
FULL = "void demo::reduce<float>(float*)"
REDUCE = [1000, 3000, 8000]


@pytest.fixture
def export(rocspan, tmp_path):
    run = Run()
    run.range(9, 50, 90_000, "=step")
    for id, duration in enumerate(REDUCE, 1):
        run.call(id, 100 * id, 100 * id + 10 * id)
        run.kernel(id, 10_000 * id, 10_000 * id + duration, SYMBOL, gpu=1)
    run.call(4, 95_000, 95_040)
    run.kernel(4, 96_000, 100_000, "scale")
    run.call(5, 97_000, 97_100, "hipMemcpyAsync")
    run.copy(5, 101_000, 101_500, gpu=1)
    run.kernel(0, 0, 102_000, "never started")
    run.write(tmp_path / "in")
    return lambda line: rocspan("export", "in", *line.split())


def printed(text):
    """The tables by title, each with its rows of cells."""
    found = {}
    for table in text.split("ROCPROFV3 ")[1:]:
        title, *lines = table.splitlines()
        cells = [[cell.strip() for cell in it.split("|")[1:-1]] for it in lines if it[:2] == "| "]
        found[title] = [dict(zip(cells[0], row, strict=True)) for row in cells[1:]]
    return found


def test_statistics_in_csv_and_json(export, tmp_path):
    done = export("--stats -d o -o out -f json")
    assert "statistics leave out for want of true times: 1" in done.stderr
    names = ["domain", "hip_api", "kernel", "marker_api", "memory_copy"]
    files = [*(f"out_{name}_stats.csv" for name in names), "out_results.json"]
    assert sorted(os.listdir(tmp_path / "o")) == files

    reduce, scale = rows(tmp_path / "o/out_kernel_stats.csv")
    assert (reduce.pop("Name"), scale["Name"], float(scale["StdDev"])) == (FULL, "scale", 0)
    assert {name: float(cell) for name, cell in reduce.items()} == {
        "Calls": 3,
        "TotalDurationNs": 12_000,
        "AverageNs": 4000,
        "Percentage": 75,
        "MinNs": 1000,
        "MaxNs": 8000,
        "StdDev": pytest.approx(statistics.stdev(REDUCE)),
    }
    assert rows(tmp_path / "o/out_marker_api_stats.csv")[0]["Name"] == "'=step"
    totals = {"MARKER_API": 89_950, "KERNEL_DISPATCH": 16_000, "MEMORY_COPY": 500, "HIP_API": 200}
    domains = rows(tmp_path / "o/out_domain_stats.csv")
    assert [(it["Name"], int(it["TotalDurationNs"])) for it in domains] == list(totals.items())
    summary = {it["domain"]: it["stats"] for it in load(tmp_path / "o/out_results.json")["summary"]}
    assert {name: it["sum"] for name, it in summary.items()} == totals
    kernels = {it["key"]: it["value"] for it in summary["KERNEL_DISPATCH"]["operations"]}
    assert kernels[FULL]["sqr"] == sum(duration**2 for duration in REDUCE)


def test_statistics_are_no_recording_when_their_folder_is_read(export, rocspan):
    export("--stats -S --summary-output-file text -d o -o out -f csv")
    assert rocspan.summary("o")["kernels"] == rocspan.summary("in")["kernels"]


def test_statistics_go_beside_a_file_that_is_named_whole(export, tmp_path):
    export("--stats -T -o run.pftrace")
    assert (tmp_path / "run.pftrace").exists()
    assert rows(tmp_path / "run_kernel_stats.csv")[0]["Name"] == "reduce"


def test_the_summary_has_a_table_for_all_each_domain_and_each_group(export, tmp_path):
    line = "-o x.pftrace -S -D --summary-groups KERNEL_DISPATCH|MEMORY_COPY .*_API KERNEL -u usec"
    tables = printed(export(line).stderr)
    assert {title: len(table) for title, table in tables.items()} == {
        "HIP_API SUMMARY:": 2,
        "MARKER_API SUMMARY:": 1,
        "KERNEL_DISPATCH SUMMARY:": 2,
        "MEMORY_COPY SUMMARY:": 1,
        "KERNEL_DISPATCH + MEMORY_COPY SUMMARY:": 3,
        "HIP_API + MARKER_API SUMMARY:": 3,
        "SUMMARY:": 6,
    }
    longest = [*tables["KERNEL_DISPATCH + MEMORY_COPY SUMMARY:"][0].values()]
    assert longest[:8] == [FULL, "KERNEL_DISPATCH", "3", "12", "4.000e+00", "72.727273", "1", "8"]
    assert sorted(os.listdir(tmp_path)) == ["in", "x.pftrace"]
    assert printed(export(f"{line} --summary-output-file STDOUT").stdout) == tables
    assert not printed(export(f"{line} --summary-output-file text").stderr)
    assert printed((tmp_path / "x_text.txt").read_text()) == tables


def test_a_name_has_one_row_in_a_table_of_several_domains(export):
    step = printed(export("-S --kernel-rename -o x.pftrace").stderr)["SUMMARY:"][0]
    durations = [89_950, *REDUCE]
    assert [*step.values()][:4] == ["=step", "MARKER_API", "4", str(sum(durations))]
    assert float(step["STDDEV"]) == pytest.approx(statistics.stdev(durations), rel=1e-3)


@pytest.mark.parametrize(
    ("option", "names"),
    [
        ("-M", [f"{SYMBOL}.kd", "scale.kd"]),
        ("-T", ["reduce", "scale"]),
        ("-M -T", ["reduce", "scale"]),
        ("--kernel-rename --kernel-trace", ["'=step", "scale"]),
    ],
)
def test_names_of_kernels(export, tmp_path, option, names):
    export(f"{option} --stats -o out -f csv")
    traced = {
        row["Start_Timestamp"]: row["Kernel_Name"]
        for row in rows(tmp_path / "out_kernel_trace.csv")
    }
    assert [traced["10000"], traced["96000"]] == names
    assert [row["Name"] for row in rows(tmp_path / "out_kernel_stats.csv")] == names


@pytest.mark.parametrize(
    ("index", "ends"),
    [
        ("relative", ["Agent 0", "Agent 2"]),
        ("absolute", ["Agent 0", "Agent 5"]),
        ("type-relative", ["CPU 0", "GPU 1"]),
    ],
)
def test_numbers_of_agents(export, rocspan, tmp_path, index, ends):
    agents = tmp_path / "in/100_agent_info.csv"
    agents.write_text(agents.read_text().replace("\n2,2,", "\n5,2,"))
    export(f"-A {index} -d o -o out -f csv")
    [copy] = rows(tmp_path / "o/out_memory_copy_trace.csv")
    assert [copy["Source_Agent_Id"], copy["Destination_Agent_Id"]] == ends
    assert [gpu["gpu"] for gpu in rocspan.summary("o")["gpus"]] == ["GPU 0", "GPU 1"]


def test_an_option_that_changes_no_output_is_pointed_out(export):
    assert "change only the files of -d and -f" in export("-T -o x.pftrace").stderr
