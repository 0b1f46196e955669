"""PyTorch and rocprofv3 write names between quotes without escaping them."""

import json

import pytest

from harness import timeline
from harness.pytorch import Profile
from harness.synthetic import Run

NAMES = ['{"layer": 3, "op": "mm"}', '{"a":"b","c":[{}]}', 'say "hi" now', '5" disk', 'ends in "']
NAMES += ['x", "y', json.dumps([{"a": 1}] * 40)]


def profile_with(folder, old, new):
    profile = Profile()
    profile.annotation("NAME", 0, 50)
    profile.operator("aten::mm", 5, 40)
    profile.events[-1]["args"]["Concrete Inputs"] = ["INPUT"]
    profile.work(profile.call(10), 20, 30)
    path = profile.write(folder / "trace.json")
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
    return path


@pytest.mark.parametrize("name", [*NAMES, r"C:\data\new", "ends in \\", "bell\x07\tand\nline"])
def test_pytorchs_name_is_kept(rocspan, tmp_path, name):
    trace = profile_with(tmp_path, "NAME", name)
    [found] = [it for it in rocspan.summary(trace)["ranges"] if it["kind"] == "annotation"]
    assert (found["name"], found["gpu_ns"]) == (name, 10_000)
    assert not rocspan.doubts(trace)


@pytest.mark.parametrize("text", ['a"b\\c', '{"a": "b", "c": 1}'])
def test_pytorchs_argument_is_kept(rocspan, tmp_path, text):
    trace = profile_with(tmp_path, "INPUT", text)
    _, operator = timeline.load(rocspan.export(trace), arguments=True).of("roctx")
    assert json.loads(operator.arguments["args.concrete_inputs"]) == [text]


def test_an_event_beyond_repair_is_counted_and_the_rest_is_read(rocspan, tmp_path):
    trace = profile_with(tmp_path, "INPUT", 'a": b')
    assert len(timeline.load(rocspan.export(trace)).flows) == 1
    assert "not valid JSON" in rocspan("summary", trace, check=False).stdout
    assert rocspan.doubts(trace)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("doubled", [False, True], ids=["as written", "saved again"])
def test_rocprofv3s_name_is_kept(rocspan, tmp_path, name, doubled):
    run = Run()
    run.range(1, 1000, 2000, "NAME")
    run.range(2, 2000, 3000, "next")
    run.kernel(3, 1200, 1300, name="NAME")
    written = name.replace('"', '""') if doubled else name
    for table in (folder := run.write(tmp_path / "in")).iterdir():
        text = table.read_text().replace('"NAME"', "NAME")
        table.write_text(text.replace("NAME", f'"{written}"'))
    found = timeline.load(rocspan.export(folder))
    assert [it.name for it in found.of("roctx")] == [name, "next"]
    assert [it.full_name for it in found.of("kernel")] == [name]


def test_the_last_event_may_be_beyond_repair_too(rocspan, tmp_path):
    trace = profile_with(tmp_path, "NAME", "step")
    trace.write_text(trace.read_text().removesuffix("]}") + ', {"ph": "i", "cat": "a": b"}]}')
    assert len(timeline.load(rocspan.export(trace)).flows) == 1
