"""What the probe takes for granted of rocprofiler-sdk is what the SDK's headers say."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness.places import ROOT, installed
from harness.rig import ROCM

PRELUDE = """
#include <cstddef>
#include <utility>
template <class R, class... A> auto sizes(R (*)(A...))
{ return std::index_sequence<sizeof(A)...>(); }
#define TAKES(function, ...) static_assert(std::is_same_v< \\
    decltype(sizes(std::declval<function>())), std::index_sequence<__VA_ARGS__>>)
#define MEMBER(type, member, offset, size) \\
    static_assert(offsetof(type, member) == offset && sizeof(((type *)0)->member) == size)
#define TAKES_TRACE(function, ...) \\
    template <class T, class U> constexpr bool is_trace(void (*)(T, U)) \\
    { __VA_ARGS__ return sizeof(T) > 16 && sizeof(U) == 8; } \\
    template <class A, class... R> \\
    constexpr bool is_trace(void (*)(A, long, void *, size_t, R...)) \\
    { return sizeof(A) == 8 && (sizeof(R) + ...) == (sizeof...(R) == 1 ? 8 : 12); } \\
    static_assert(is_trace(function{}))
"""
# ROCSPAN_TEST_SDK_HEADERS names further include folders, such as those of other releases.
FOLDERS = [f"{ROCM}/include", *os.environ.get("ROCSPAN_TEST_SDK_HEADERS", "").split(":")]
FOLDERS = [Path(it) for it in FOLDERS if it and Path(it, "rocprofiler-sdk/fwd.h").exists()]
ABSENT = pytest.mark.skip(reason="no registry has rocprofiler-sdk's headers: set ROCSPAN_TEST_ROCM")
headers = pytest.mark.parametrize("folder", FOLDERS or [pytest.param(None, marks=ABSENT)], ids=str)


def complaints(folder, assertions):
    """What the compiler says. A trimmed set of headers is asked only about what it declares."""
    files = sorted((folder / "rocprofiler-sdk").rglob("*.h"))
    if not (folder / "rocprofiler-sdk/rocprofiler.h").exists():
        text = "".join(file.read_text() for file in files)
        words = set(re.findall(r"\w+", re.sub(r"(?s)/\*.*?\*/|//[^\n]*", "", text)))
        assertions = [
            line
            for line in assertions
            if words.issuperset(re.findall(r"(?i)\b(?:rocprofiler_|nccl)\w+", line))
        ]
    assert len(assertions) > 50
    wanted = "rocprofiler registration callback_tracing agent buffer external_correlation"
    names = [file for file in files if file.stem in [*wanted.split(), "thread_trace"]]
    source = "".join(f'#include "{name}"\n' for name in names) + PRELUDE + "\n".join(assertions)
    others = [installed("debian/usr/include"), installed("rocm/include")]
    command = ["g++", "-x", "c++", "-", "-std=c++17", "-fsyntax-only", "-w"]
    command += ["-D__HIP_PLATFORM_AMD__", f"-I{folder}", *(f"-idirafter{it}" for it in others)]
    return subprocess.run(command, input=source, capture_output=True, text=True).stderr


@pytest.fixture(scope="module")
def assumed(tmp_path_factory):
    program = tmp_path_factory.mktemp("abi") / "abi"
    source = ROOT / "collector/probe/src/sources/sdk/abi.rs"
    subprocess.run(
        ["rustc", "--edition=2024", "--test", "-Awarnings", source, "-o", program], check=True
    )
    printed = subprocess.check_output([program, "--show-output"], text=True)
    return [line for line in printed.splitlines() if line.endswith(");")]


def rccl_arguments():
    sizes = {"i32": 4, "datatype": 4, "reduction": 4}
    for line in (ROOT / "collector/wire/src/rccl_functions.txt").read_text().splitlines():
        for name, kind, offset in re.findall(r"(\w+):(\w+)@(\d+)", line):
            member = f"{line.split()[0]}.{name}"
            yield f"MEMBER(rocprofiler_rccl_api_args_t, {member}, {offset}, {sizes.get(kind, 8)});"


def words():
    source = (ROOT / "collector/wire/src/sdk.rs").read_text()
    for table, start in [
        ("INSTRUCTION_TYPES", "ROCPROFILER_PC_SAMPLING_INSTRUCTION_TYPE_"),
        ("STALL_REASONS", "ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_"),
        ("RCCL_TYPES", ""),
        ("RCCL_REDUCTIONS", ""),
    ]:
        names = re.findall(r'"(\w+)"', re.search(rf"{table}: .*?= \[(.*?)\];", source, re.S)[1])
        assert names
        yield from (f"static_assert({start}{name} == {n});" for n, name in enumerate(names))


@headers
def test_each_size_offset_and_constant(folder, assumed):
    assert complaints(folder, [*assumed, *rccl_arguments(), *words()]) == ""


@headers
def test_a_wrong_offset_would_be_caught(folder, assumed):
    wrong = [line.replace(", logical_node_id, 284,", ", logical_node_id, 280,") for line in assumed]
    assert "static assertion failed" in complaints(folder, wrong)
