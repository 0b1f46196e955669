"""Measures HIP's tracing structures in its own headers.

python -m harness.hip_headers INCLUDE_DIR... > collector/wire/src/hip_functions.txt

prints the arguments on which all the given releases agree. Name the newest release last.
"""

import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

MAX_BYTES = 256
"""Arguments beyond this offset are not recorded."""

HANDLES = {
    f"{type_}*"
    for type_ in (
        *("void*", "hipStream_t", "hipEvent_t", "hipModule_t", "hipFunction_t"),
        *("hipGraph_t", "hipGraphExec_t", "hipGraphNode_t"),
    )
}
"""The types of the arguments through which a call returns what it has made."""

PRELUDE = """
#include <hip/hip_runtime_api.h>
#include <hip/hip_deprecated.h>
#include <hip/amd_detail/amd_hip_gl_interop.h>
#include <hip/amd_detail/hip_prof_str.h>
#include <cstddef>
#include <cstdio>
#include <type_traits>
template <class T> const char *kind() {
    if (std::is_same_v<T, hipStream_t>) return "stream";
    if (std::is_same_v<T, hipMemcpyKind>) return "kind";
    if (std::is_same_v<T, dim3>) return "dim3";
    if (std::is_pointer_v<T>) return "pointer";
    if (std::is_integral_v<T> && sizeof(T) == 8) return "u64";
    if (std::is_unsigned_v<T> && sizeof(T) == 4) return "u32";
    if ((std::is_integral_v<T> || std::is_enum_v<T>) && sizeof(T) == 4) return "i32";
    return "other";
}
#define SAY(f, a) printf(#f " " #a " %s %zu\\n", kind<decltype(hip_api_data_t::args.f.a)>(), \\
    offsetof(hip_api_data_t, args.f.a) - offsetof(hip_api_data_t, args));
"""


@dataclass(frozen=True)
class Argument:
    name: str
    kind: str
    offset: int

    @property
    def layout(self) -> tuple[str, int]:
        return self.kind, self.offset


@dataclass
class Release:
    data_bytes: int
    args_offset: int
    functions: dict[str, list[Argument]]


def compile_and_run(source: str, include: Path, *flags: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "measure")
        command = ["g++", "-std=c++17", "-w", "-x", "c++", "-", "-o", str(program)]
        subprocess.run(
            [*command, f"-isystem{include}", *flags], input=source, text=True, check=True
        )
        return subprocess.check_output([program], text=True)


def measure(include: Path) -> Release:
    header = (include / "hip/amd_detail/hip_prof_str.h").read_text()
    union = header[header.index("typedef struct hip_api_data_s") : header.index("} args;")]
    types = {
        (function, name): type_
        for body, function in re.findall(r"struct \{([^}]*)\} (\w+);", union)
        for type_, name in re.findall(r"(\S.*) (\w+);", body)
    }
    copied = set(re.findall(r"cb_data\.args\.(\w+)\.(\w+) = .*strdup", header))
    lines = [f"SAY({function}, {name})" for function, name in types if "__val" not in name]
    lines += [
        f"static_assert(offsetof({type_.split()[1][:-1]}, {field}) == 32);"
        for type_ in set(types.values())
        for config, field in [("hipLaunchConfig_t*", "stream"), ("HIP_LAUNCH_CONFIG*", "hStream")]
        if type_ == f"const {config}"
    ]
    sizes = 'printf("%zu %zu\\n", sizeof(hip_api_data_t), offsetof(hip_api_data_t, args));'
    source = "\n".join([PRELUDE, "int main() {", sizes, *lines, "}"])
    first, *rows = compile_and_run(source, include, "-D__HIP_PLATFORM_AMD__").splitlines()

    names = re.findall(r'case HIP_API_ID_\w+: return "(\w+)"', header)
    data_bytes, args_offset = map(int, first.split())
    release = Release(data_bytes, args_offset, {name: [] for name in names})
    for function, name, kind, offset in map(str.split, rows):
        if (function, name) in copied:
            kind = "text"
        elif (function, f"{name}__val") in types:
            kind = pointer_kind(function, types[function, name], int(offset))
        if kind == "text" or (kind != "other" and int(offset) + 12 <= MAX_BYTES):
            release.functions[function].append(Argument(name, kind, int(offset)))
    return release


def pointer_kind(function: str, type_: str, offset: int) -> str:
    """Of the pointers that HIP does not follow for a tracer, two kinds matter."""
    if type_ in ("const hipLaunchConfig_t*", "const HIP_LAUNCH_CONFIG*"):
        return "config"
    makes = re.search("alloc|Alloc|Create|Instantiate|Clone|GraphAdd|Load|GetFunction", function)
    is_made = (makes and offset == 0) or function == "hipStreamEndCapture"
    return "out" if is_made and type_ in HANDLES else "other"


def agreed(releases: list[Release]) -> dict[str, list[Argument]]:
    table = {}
    for function in sorted({name for release in releases for name in release.functions}):
        versions = [r.functions[function] for r in releases if function in r.functions]
        layouts = [{argument.layout for argument in version} for version in versions]
        common = set.intersection(*layouts)
        # HIP copies each text for the tracer, who must know of them all to free them.
        hidden_text = any(kind == "text" for kind, _ in set.union(*layouts) - common)
        table[function] = [a for a in versions[-1] if a.layout in common and not hidden_text]
    return table


def render(function: str, arguments: list[Argument]) -> str:
    return " ".join([function, *(f"{a.name}:{a.kind}@{a.offset}" for a in arguments)])


if __name__ == "__main__":
    measured = [measure(Path(folder)) for folder in sys.argv[1:]]
    for folder, release in zip(sys.argv[1:], measured, strict=True):
        sizes = f"{release.data_bytes} bytes, arguments at {release.args_offset}"
        print(f"{folder}: {len(release.functions)} functions, {sizes}", file=sys.stderr)
    print("\n".join(render(*entry) for entry in agreed(measured).items()))
