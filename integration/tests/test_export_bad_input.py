"""Bad input gets a message with the file, the place and the cause, and nothing is lost."""

import gzip
import random
import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from harness.places import EXAMPLE
from harness.samples import SAMPLES, sample

KERNELS = "runtime_kernel_trace.csv"


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def refused(rocspan, tmp_path):
    """Asserts that the export fails, changes no file, and says all of `patterns`."""

    def export(input, *patterns, output="out.pftrace"):
        (tmp_path / "out.pftrace").write_text("an earlier export")
        before = contents(tmp_path)
        done = rocspan("export", input, "-o", output, check=False)
        assert done.returncode in (1, 2), done.stderr
        assert contents(tmp_path) == before
        said = done.stderr.replace(str(tmp_path), "")
        for pattern in patterns:
            assert re.search(pattern, said, re.IGNORECASE), f"no {pattern!r} in: {said}"

    return export


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(EXAMPLE, tmp_path / "in")


@pytest.fixture
def database(tmp_path, corpus):
    return shutil.copyfile(corpus / "same-run/runtime-trace/runtime_results.db", tmp_path / "a.db")


def edit(file, change):
    file.write_bytes(change(file.read_bytes()))


def execute(database, sql):
    """`{}` stands for the suffix of the database's tables."""
    with closing(sqlite3.connect(database)) as db:
        [(suffix,)] = db.execute("select value from rocpd_metadata where tag = 'uuid'")
        db.executescript(sql.format(suffix))


def test_a_file_that_is_not_there(refused):
    refused("absent.db", "absent.db", "no such file")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(b"", "empty", id="empty"),
        pytest.param(gzip.compress(b""), "empty", id="empty gzip"),
        pytest.param(b"Dear diary\n", "not a recording", id="text"),
        pytest.param(b"a,b\n1,2\n", "not a recording", id="another CSV"),
        pytest.param(random.Random(1).randbytes(5000), "not a recording", id="noise"),
    ],
)
def test_a_file_that_is_no_recording(refused, tmp_path, content, cause):
    (tmp_path / "input.csv").write_bytes(content)
    refused("input.csv", "input.csv", cause)


def test_a_folder_with_no_recording(refused, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/todo.txt").write_text("profile it")
    refused("notes", "notes", "no recording")


def test_a_database_of_something_else(refused, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        db.execute("create table orders (id)")
    refused("shop.db", "shop.db", "not a (rocpd|recording)")


def test_an_empty_file_in_a_set(refused, folder):
    edit(folder / KERNELS, lambda _: b"")
    refused(folder, KERNELS, "empty")


def test_a_csv_file_cut_off_within_a_row(refused, folder):
    edit(folder / KERNELS, lambda data: data[:-40])
    refused(folder, KERNELS, r"line 37\b", "cut off")


def test_a_csv_file_cut_off_within_its_last_number(refused, folder):
    edit(folder / "runtime_hip_api_trace.csv", lambda data: data[:-4])
    refused(folder, "runtime_hip_api_trace.csv", r"line 194\b", "cut off")


@pytest.mark.parametrize("missing", [400, 4], ids=["in its data", "in its checksum"])
def test_a_gzip_file_cut_off(refused, folder, missing):
    edit(folder / KERNELS, lambda data: gzip.compress(data)[:-missing])
    (folder / KERNELS).rename(folder / f"{KERNELS}.gz")
    refused(folder, f"{KERNELS}.gz", "cut off")


@pytest.mark.parametrize("column", ["End_Timestamp", "Kernel_Name"])
def test_a_missing_column(refused, folder, column):
    edit(folder / KERNELS, lambda data: data.replace(column.encode(), b"Other"))
    refused(folder, KERNELS, column, "column")


@pytest.mark.parametrize("cell", ["soon", "-5", "4.17879E+12", "9" * 30])
def test_a_time_that_is_no_whole_number(refused, folder, cell):
    edit(folder / KERNELS, lambda data: data.replace(b"4178795310646", cell.encode()))
    refused(folder, KERNELS, r"line 3\b", "Start_Timestamp", re.escape(cell))


@pytest.mark.parametrize("kept", [50, 200_000, -4096, -100])
def test_a_database_cut_off(refused, database, kept):
    edit(database, lambda data: data[:kept])
    refused(database, "a.db", "cut off")


def test_a_database_with_a_missing_column(refused, database):
    execute(
        database,
        "pragma legacy_alter_table = on; pragma writable_schema = on;"
        "alter table rocpd_kernel_dispatch{} rename column start to other",
    )
    refused(database, "a.db", "rocpd_kernel_dispatch", "column", "start")


def test_rocpd_schema_4(refused, database):
    execute(database, "update rocpd_metadata{} set value = '4.0.0' where tag = 'schema_version'")
    refused(database, "a.db", "schema", r"4\.0\.0")


@pytest.mark.parametrize("way", ["its name", "a symbolic link", "a hard link", "its folder"])
def test_an_output_that_is_also_an_input(refused, folder, tmp_path, way):
    # Formats go by content, so this is an input whatever its name.
    input = output = (folder / KERNELS).rename(folder / "kernels.pftrace")
    if "link" in way:
        output = tmp_path / "link.pftrace"
        (output.symlink_to if "symbolic" in way else output.hardlink_to)(input)
    refused(folder if "folder" in way else input, output.name, "input", output=output)


def test_an_output_in_a_folder_that_is_not_there(refused):
    refused(EXAMPLE, "absent/out.pftrace", "no such file", output="absent/out.pftrace")


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b'{"traceEvents":[{"ph":"M","args":{"name":"CPU HIP API"}}]}', "rocprof v2"),
        (b'{"metadata":{"highres-ticks":true},"traceEvents":[{"ph":"X"}]}', "JAX"),
        (b'{"traceEvents":[{"ph":"X","cat":"kernel","args":{"call_stack":[]}}]}', "Proton"),
        (b'[{"children":[],"frame":{"name":"ROOT"},"metrics":{}}]', "Proton"),
        (b'{"traceEvents":[{"ph":"X","name":"paint"}]}', "Chrome trace"),
        (b'{"deviceProperties":[],"cupti_version":26}', "NVIDIA"),
        (b"Dispatch_ID,GPU_ID,Queue_ID,Kernel_Name\n0,1,1,k\n", "rocprof-compute"),
        (b"dispatch[0], gpu-id(0), queue-id(0)\n", "rocprof v1 or v2"),
        (b"\n\x04\x40\x01\x50\x01", "Perfetto file that another tool wrote"),
        (b"\xfd7zXZ\0\0", "xz"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_we_do_not_read_is_named(refused, tmp_path, content, name):
    (tmp_path / "input").write_bytes(content)
    refused("input", name)


@pytest.mark.parametrize(("table", "name"), [("notes", "SQLite"), ("compute_metric", "-compute")])
def test_a_database_that_we_do_not_read_is_named(refused, tmp_path, table, name):
    with closing(sqlite3.connect(tmp_path / "a.db")) as db:
        db.execute(f"create table {table} (id)")
    refused("a.db", name)


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("rocprofv3.json", "5000000000617", "1.62068E+14", "rounded by a spreadsheet"),
        ("rocprofv3.json", "5000000000617", "-5", "not a whole number"),
        ("rocprofv3.json", '"kind": 4,', '"kind": 40,', "kind 40"),
        ("rocprofv3.json", '"bytes": 1024', '"bytes" 1024', "expected `:`"),
        ("kineto.json", "7203669603030.031", "7.20367E+12", "rounded by a spreadsheet"),
        ("kineto.json", "hipMemcpyAsync", "cudaMemcpyAsync", "NVIDIA"),
    ],
)
def test_a_fault_in_json_is_placed(refused, tmp_path, name, old, new, cause):
    text = (SAMPLES / name).read_text()
    (tmp_path / name).write_text(text.replace(old, new, 1))
    line = text[: text.index(old)].count("\n") + 1
    refused(name, rf"line {line}, column", cause)


@pytest.mark.parametrize("name", ["rocprofv3.json", "kineto.json"])
@pytest.mark.parametrize("missing", [3, 500])
def test_a_json_file_cut_off(refused, tmp_path, name, missing):
    edit(sample(name, tmp_path), lambda data: data[:-missing])
    refused(name, "cut off")


@pytest.mark.parametrize(
    ("start", "filler", "limit"),
    [
        (b'{"rocprofiler-sdk-tool":[{"agents":[{"name":"', b"a", "16 MB"),
        (b'{"rocprofiler-sdk-tool":[{"summary":', b"[", "nested deeper"),
        (b"ROCtracer (1):\n", b"a", "16 MB"),
        (
            b"Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n",
            b"a",
            "16 MB",
        ),
        (b'{"deviceProperties":', b" ", "500 times its size"),
        (b"SQLite format 3\0", b"\0", "500 times its size"),
    ],
    ids=["record", "nesting", "line", "row", "gzipped JSON", "gzipped database"],
)
def test_input_past_a_limit(refused, tmp_path, start, filler, limit):
    (tmp_path / "big").write_bytes(gzip.compress(start) + gzip.compress(filler * 10**7) * 100)
    refused("big", "limit", limit)
