"""rocprofv3's command lines and input files work as they are typed."""

import json
import os
import shlex
import signal

import pytest

from harness.attach import running
from harness.command import binary
from harness.compiler import compiled
from harness.live import ask, hear
from harness.reference.rocprofv3_csv import rows
from harness.rig import one_runtime
from harness.sdk import Replay

APP = ["sh", "-c", "echo ran"]
WORK = "mark:here timed:2:1 copy malloc wait\n"
DEFAULT = "hip_api kernel marker_api memory_allocation memory_copy"


def tables(folder):
    return " ".join(sorted(it.name[4:-10] for it in folder.glob("out_*_trace.csv")))


def run(live, line, program="scripted", stdin=WORK):
    command = [binary(), "run", *shlex.split(line), "--", *live.program(program)]
    with live.started(list(map(str, command))) as process:
        done = live.finish(process, stdin)
    assert done.status == 0, done.stderr
    return done


@one_runtime
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--kernel-trace true", "kernel"),
        ("--kernel-trace=1 --marker-trace False --memory-copy-trace Y", "kernel memory_copy"),
        ("--kernel-trace --marker-trace --kernel-trace off", "marker_api"),
        ("-s no --hsa-trace=0 --hsa-core-trace=1 --rocdecode-trace=no --att no", "hsa_api"),
        (
            "-s --hsa-trace=no --hip-trace=no --memory-copy-trace=no",
            "kernel marker_api memory_allocation",
        ),
        ("-r 1 --hip-trace=no", DEFAULT),
        ("--marker-trace=false", DEFAULT.replace(" marker_api", "")),
        ("-TM=0 --stats no", DEFAULT),
    ],
)
def test_switches_take_values_and_the_narrower_one_decides(live, line, expected):
    run(live, f"{line} -d o -oout -f csv")
    assert tables(live.folder / "o") == expected


@pytest.mark.parametrize(
    ("line", "printed"),
    [
        ("--kernel-trace true -d o -- echo ran", "ran"),
        ("--kernel-trace true echo ran", "ran"),
        ("--kernel-trace 0 echo ran", "ran"),
        ("--kernel-trace echo --kernel-trace true -- -i x", "--kernel-trace true -- -i x"),
        ("--kernel-trace -- echo -p true", "-p true"),
        ("--kernel-trace true", ""),
        ("--kernel-trace yes --version", "yes (GNU coreutils)"),
    ],
)
def test_the_command_is_found_and_its_words_are_left_alone(rocspan, line, printed):
    assert rocspan("--log-level", "error", "run", *line.split()).stdout.startswith(printed)


def test_options_for_what_rocspan_does_anyway_are_taken(rocspan):
    line = """--perfetto-shmem-size-hint 128 --perfetto-buffer-size 2048000 --process-sync
    --perfetto-buffer-fill-policy ring_buffer --perfetto-backend inprocess --minimum-output-data 1
    --disable-signal-handlers true --attach-children -A absolute -A relative -u usec"""
    assert rocspan("run", *line.split(), "--", *APP).stdout == "ran\n"


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("-f csv otf2", "OTF2: use -f pftrace"),
        ("--kokkos-trace", "--kokkos-trace: name the ROCTx connector"),
        ("--rocjpeg-trace=yes", "--rocjpeg-trace: record with rocprofv3"),
        ("-sL", "-L: use rocprofv3-avail"),
        ("-E more.yaml", "-E: record with rocprofv3"),
        ("--att --att-gpu-index 0", "--att-gpu-index: record with rocprofv3"),
        ("--rocm-root=/opt/rocm", "--rocm-root: set ROCM_PATH"),
        ("--attach-children false", "--attach-children=false: it always"),
        ("--pmc SQ_WAVES --kernel-iteration-range 2", "only for --att: choose steps"),
        ("--perfetto-backend system", "use inprocess"),
        ("--perfetto-buffer-size big", "invalid value 'big'"),
        ("--kernel-trace=maybe", "--kernel-trace is true or false"),
        ("--summary-groups *._API", "regex parse error"),
        ("--no-such-option true", "unexpected argument '--no-such-option'"),
        ("-p 1", "cannot be used with"),
    ],
)
def test_what_rocspan_lacks_is_refused_by_name_before_the_command_runs(rocspan, line, said):
    done = rocspan("run", *line.split(), "--", *APP, check=False)
    assert done.returncode != 0 and said in done.stderr
    assert (done.stdout, os.listdir(rocspan.folder)) == ("", [])


JOB = {
    "kernel_trace": True,
    "marker_trace": False,
    "kokkos_trace": False,
    "kernel_include_regex": "none of them",
    "kernel_exclude_regex": "",
    "output_file": "out",
    "output_format": ["csv", "json"],
    "mangled_kernels": True,
    "perfetto_buffer_size": 1000,
    "log_level": None,
}
YAML = """# the same job
jobs:
  - kernel_trace: True
    marker_trace: no
    kernel_include_regex: "none of them"
    output_file: out
    output_format: [csv, json]
    mangled-kernels: yes
"""


@one_runtime
@pytest.mark.parametrize(
    ("name", "text"),
    [("in.json", json.dumps({"jobs": [JOB]})), ("in.yml", YAML)],
    ids=["json", "yaml"],
)
def test_an_input_file_adds_its_options(live, name, text):
    (live.folder / name).write_text(text)
    done = run(live, f"-i {name} -d o --kernel-trace --memory-copy-trace")
    assert tables(live.folder / "o") == "kernel memory_copy"
    kernels = rows(live.folder / "o/out_kernel_trace.csv")
    assert [row["Kernel_Name"] for row in kernels] == ["timed_kernel.kd"] * 2
    assert "kernel_include_regex is for counters and thread trace" in done.stderr


@one_runtime
def test_each_job_is_a_pass_with_its_own_folder(live):
    (live.folder / "in.yaml").write_text("jobs: [{kernel_trace: true}, {marker_trace: true}]")
    run(live, "-i in.yaml -d o -o out -f csv", "training 2")
    assert [tables(live.folder / f"o/pass_{n}") for n in (1, 2)] == ["kernel", "marker_api"]


@one_runtime
def test_each_line_of_counters_is_a_pass(live):
    (live.folder / "in.txt").write_text("# two\npmc: SQ_WAVES # waves\n\ngpu: 0\npmc:\tSQ_WAVES\n")
    options = "-i", "in.txt", "--hip-trace", "-d", "o", "-o", "out", "-f", "csv"
    done = Replay(live)("collectives", *options)
    assert 'and not "gpu: 0"' in done.stderr
    for folder in ("pmc_1", "pmc_2"):
        counted = rows(live.folder / "o" / folder / "out_counter_collection.csv")
        assert [row["Counter_Name"] for row in counted] == ["SQ_WAVES"] * 6


def test_a_pass_that_fails_is_the_last(rocspan):
    (rocspan.folder / "in.yaml").write_text("jobs: [{}, {}, {}]")
    second_fails = "echo ran; [ ! -e once ] || exit 7; touch once"
    done = rocspan("run", "-i", "in.yaml", "--", "sh", "-c", second_fails, check=False)
    assert (done.returncode, done.stdout) == (7, "ran\nran\n")


@one_runtime
def test_a_signal_reaches_the_command_of_a_pass(live):
    (live.folder / "in.yaml").write_text("jobs: [{}, {}]")
    script = "trap 'echo ended; exit' TERM; echo ready; while :; do sleep 0.1; done"
    with live.started([str(binary()), "run", "-i", "in.yaml", "sh", "-c", script]) as process:
        assert hear(process) == "ready"
        process.send_signal(signal.SIGTERM)
        done = live.finish(process)
    assert done.stdout == "ended\n" and "after pass 1 are not run" in done.stderr


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("in.xml", "", "must end in .txt"),
        ("in.txt", "# nothing", "no pmc: line"),
        ("in.json", '{"jobs": [{}', "EOF"),
        ("in.json", '{"job": []}', "missing field `jobs`"),
        ("in.yml", "jobs: [{kernel_trce: true}]", "kernel_trce is no option"),
        ("in.yml", "jobs: [{input: in.yml}]", "input is no option"),
        ("in.yml", "jobs: [{kernel_trace: 7}]", "kernel_trace is true or false"),
        ("in.yml", "jobs: [{output_format: {a: b}}]", "a value or a list"),
        ("in.yml", "jobs: [{pmc_groups: [[A], [B]]}]", "--pmc-groups: give each group"),
        ("in.yml", "jobs: [{summary_units: sec}]", "--summary-units has one value on the command"),
        ("in.yml", "jobs: [{}, {agent_index: sideways}]", "invalid value 'sideways'"),
        ("in.yml", "jobs: [{}, {output_format: [otf2]}]", "OTF2"),
    ],
)
def test_a_bad_input_file_runs_nothing(rocspan, name, text, said):
    (rocspan.folder / name).write_text(text)
    done = rocspan("run", "-i", name, "-u", "msec", "--", *APP, check=False)
    assert done.returncode != 0 and said in done.stderr
    assert (done.stdout, os.listdir(rocspan.folder)) == ("", [name])


def test_a_name_without_an_ending_is_what_names_start_with(rocspan):
    rocspan("run", "-o", "out", "--", *APP)
    assert os.listdir(rocspan.folder) == ["out_results.pftrace"]


def test_libraries_are_preloaded_first(rocspan, tmp_path):
    library = compiled(tmp_path / "libfirst.so", "int first;", "-shared")
    done = rocspan(
        "run", "--preload", library, "--", "printenv", "LD_PRELOAD", env={"LD_PRELOAD": "libm.so.6"}
    )
    assert done.stdout.split(":")[:2] == [str(library), "libm.so.6"]


def test_only_the_chosen_ranks_are_traced(rocspan):
    for rank in range(5):
        line = ["--profile-mpi-ranks", "0-1,4", "-o", "%rank%.pftrace", "--", *APP]
        done = rocspan("run", *line, env={"RANK": str(rank)})
        assert done.stdout == "ran\n" and bool(done.stderr) == (rank in (0, 1, 4))


@one_runtime
@pytest.mark.parametrize("option", ["--attach", "-p"])
def test_an_attachment_ends_with_enter_or_its_time(live, option):
    with running(live, "dormant", "on_demand") as target:
        assert ask(target.process, 1) == "done"
        line = f"run {option} {target.process.pid} -d o -o out -f csv --kernel-trace true".split()
        command, env = [str(binary()), *line], {"LD_PRELOAD": ""}
        with live.started(command, env=env) as rocspan:
            assert "attached to" in hear(rocspan, rocspan.stderr)
            assert ask(target.process, 3) == "done"
            assert live.finish(rocspan, "\n").status == 0
        assert tables(live.folder / "o") == "kernel"
        assert len(rows(live.folder / "o/out_kernel_trace.csv")) == 3
        with live.started([*command, "--attach-duration-msec", "50"], env=env) as rocspan:
            assert live.finish(rocspan).status == 0
