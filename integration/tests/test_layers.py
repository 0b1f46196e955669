"""The source keeps the layers that docs/architecture.md describes."""

import re
import subprocess

import pytest

from harness.places import ROOT

READERS = ["att", "kineto", "pftrace", "rocpd", "rocprof", "rocprofv3", "roctracer", "rpd"]


def modules_used_by(folder):
    """What follows `crate::` in its code."""
    files = list((ROOT / folder).rglob("*.rs"))
    assert files
    code = "\n".join(re.sub(r"//.*", "", file.read_text()) for file in files)
    named = re.findall(r"crate::(?:sources::)?(\w+|\{[^}]*\})", code)
    return set(re.findall(r"\w+", " ".join(named)))


@pytest.mark.parametrize(
    ("folder", "later"),
    [
        ("exporter/formats/src/import", [*READERS, "merge", "recording"]),
        *((f"exporter/formats/src/{it}", ["merge", "recording"]) for it in READERS),
        ("collector/probe/src/base", ["hsa", "hip", "sdk", "roctx", "sources", "entry"]),
        ("collector/probe/src/sources/hsa", ["hip", "sdk", "entry"]),
        ("collector/probe/src/sources/hip", ["sdk", "entry"]),
        ("collector/probe/src/sources", ["entry"]),
    ],
)
def test_no_layer_uses_a_later_one(folder, later):
    assert not modules_used_by(folder) & set(later)


def test_a_recorder_brings_no_file_format_and_no_command():
    def crates(*options):
        tree = ["cargo", "tree", "-p", "rocspan", "--edges=normal", "--prefix=none", *options]
        return set(subprocess.check_output(tree, cwd=ROOT, text=True).split())

    heavy = {"rusqlite", "csv", "parquet", "prost", "clap", "tokio", "reqwest"}
    assert heavy <= crates()
    assert not heavy & crates("--no-default-features")
