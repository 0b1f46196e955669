"""The probe's layouts of CPython are those of each version's own headers."""

import re
import subprocess

import pytest

from harness.compiler import compiled
from harness.places import ROOT
from harness.stacks import SOURCES, VERSIONS, cpython

SOURCE = (ROOT / "collector/probe/src/base/stacks/python/layouts.rs").read_text()
CONSTANTS = dict(re.findall(r"pub const (\w+): \w+ = (\d+);", SOURCE))
LAYOUTS = [
    dict(re.findall(r"(\w+): (.+),", fields))
    for fields in re.findall(r"^    Layout \{(.*?)\}", SOURCE, re.DOTALL | re.MULTILINE)
]


def test_the_tests_have_each_version_that_has_a_layout():
    assert [f"3.{layout['minor']}" for layout in LAYOUTS] == VERSIONS


@pytest.mark.parametrize("version", VERSIONS)
def test_a_layout_is_that_of_the_headers(tmp_path, version):
    headers = cpython(version).parents[1] / f"include/python{version}"
    program = compiled(tmp_path / "layout", (SOURCES / "layout.c").read_text(), f"-I{headers}")
    lines = subprocess.check_output([program], text=True).splitlines()
    measured = {tuple(line.split(" ", 1)) for line in lines}
    layout = LAYOUTS[VERSIONS.index(version)]
    ours = {*layout.items(), *CONSTANTS.items()}
    # Only the newest version has a use for every constant.
    assert (ours if version == VERSIONS[-1] else set(layout.items())) <= measured <= ours
