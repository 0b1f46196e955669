"""Names that are cut still say what a kernel does, and tell a table's rows apart."""

import json
import re

import pytest

from harness.corpus import cases
from harness.synthetic import Run


def summary(rocspan, recording, top=1000):
    return rocspan("summary", recording, "--top", str(top)).stdout


def labels(text, title):
    """The last column of a table in a summary."""
    sections = text.split("\n\n")
    tables = [section.splitlines()[1:] for section in sections if section.startswith(title)]
    rows = [(row, table[0].rindex(" ") + 1) for table in tables for row in table[1:]]
    assert all(len(row) <= 80 for row, _ in rows)
    return [row[column:] for row, column in rows if not re.fullmatch(r"  and \S+ more", row)]


def names(rocspan, recording, key):
    return [row["name"] for row in json.loads(rocspan("summary", "--json", recording).stdout)[key]]


@cases("kineto/*", "rocprofv3-csv/*")
def test_real_rows_are_never_alike(rocspan, corpus, case):
    text = summary(rocspan, corpus / case)
    for title in ("Kernels", "Ranges", "Sampled instructions"):
        found = labels(text, title)
        assert len(set(found)) == len(found)


@pytest.mark.parametrize("case", ["mi250-rocm62", "mi300-resnet-train", "mi350-graph-policy"])
def test_real_kernels_keep_their_functor_or_tile(rocspan, corpus, case):
    recording = corpus / "kineto" / case
    telling = r"MT\d+x\d+x\d+|MulFunctor|FillFunctor|MeanOps|launch_clamp|direct_copy"
    rows = zip(
        names(rocspan, recording, "kernels"),
        labels(summary(rocspan, recording), "Kernels"),
        strict=True,
    )
    expected = [(part[0], label) for name, label in rows if (part := re.search(telling, name))]
    assert expected
    assert [(part, label) for part, label in expected if part not in label] == []


def test_a_row_is_told_from_those_that_are_left_out(rocspan, tmp_path):
    run = Run()
    for id, kind in enumerate(["dense", "sparse"], 1):
        run.kernel(id, id * 1000, id * 1000 + id, f"{'long_' * 20}{kind}{'_tail' * 20}")
    [label] = labels(summary(rocspan, run.write(tmp_path / "in"), top=1), "Kernels")
    assert "sparse" in label
