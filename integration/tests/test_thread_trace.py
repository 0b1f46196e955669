"""Decoded thread traces keep their counts and sums, and stay off the trace's clock."""

import json
import random
import shutil
from collections import Counter

import pytest

from harness import thread_trace, timeline
from harness.exactness import assert_exact
from harness.receiver import attributes, read_spans
from harness.reference.rocprofv3_csv import rows
from harness.reference.rocprofv3_results import load
from harness.synthetic import Run

CASES = ["gfx950-2025-early", "mi350-32se-perfcounters", "mi355x-small"]
PLACE = ("engine", "compute_unit", "simd", "slot")


def read(file):
    return json.loads(file.read_text())


def load_with_arguments(rocspan, *inputs):
    found = timeline.load(rocspan.export(*inputs), arguments=True)
    assert found.import_errors == []
    return found


def drawn(found, category, origin):
    """What the tracks and times say, each checked against the slice's arguments."""
    for item in found.of(category):
        place = tuple(item.arguments[name] for name in PLACE)
        assert "in cycles" in item.track.path[-4]
        assert item.track.path[-3:-1] == (
            f"Engine {place[0]}, compute unit {place[1]}",
            f"SIMD {place[2]}",
        )
        assert item.track.number("Slot") == place[3]
        assert item.start - origin == item.arguments["cycle"]
        yield item, (*place, item.start - origin, item.end - item.start)


def counter_tracks(found, heading):
    return {it.path[-2:]: values for it, values in found.counters.items() if heading in it.path}


@pytest.mark.parametrize("case", CASES)
def test_a_real_trace(rocspan, corpus, case):
    run = corpus / "att" / case
    (folder,) = run.glob("ui_output_*")
    found = load_with_arguments(rocspan, run)
    assert found.facts("records_lost") == [0], "one process, which lost nothing"
    first = found.of("wave")[0]
    origin = first.start - first.arguments["cycle"]
    assert origin >= max((it.end for it in found.of("kernel")), default=0)
    assert first.track.path[-4].endswith(f", dispatch {folder.name.split('_')[-1]}")

    code = read(folder / "code.json")["code"]
    waves, instructions, states = Counter(), Counter(), Counter()
    for file in folder.glob("se*_wv*.json"):
        wave = read(file)["wave"]
        place = (int(read(file)["name"][2:]), wave["cu"], wave["simd"], wave["slot"])
        waves[*place, wave["begin"], wave["end"] - wave["begin"]] += 1
        for cycle, _, stall, length, row in wave["instructions"]:
            instructions[*place, cycle, length, code[row][0], stall, code[row][3]] += 1
        for state, length in wave["timeline"]:
            states[["Empty", "Idle", "Executing", "Wait", "Stall"][state]] += length
    assert waves and Counter(key for _, key in drawn(found, "wave", origin)) == waves
    assert instructions == Counter(
        (*key, it.name, it.arguments["stall_cycles"], it.arguments.get("source_line", ""))
        for it, key in drawn(found, "instruction", origin)
    )
    for item, key in drawn(found, "wave_state", origin):
        states[item.name] -= key[-1]
    assert set(states.values()) == {0}

    # AMD's own totals for each instruction.
    (stats,) = [*run.glob("stats_*.csv"), *folder.glob("att_output.csv")]
    table = [{str(column).strip(): cell for column, cell in row.items()} for row in rows(stats)]
    hits, latency = Counter(), Counter()
    for item in found.of("instruction"):
        hits[item.arguments["address"]] += 1
        latency[item.arguments["address"]] += item.end - item.start
    hit = [row for row in table if int(row["Hitcount"])]
    assert hits == {int(row["Vaddr"]): int(row["Hitcount"]) for row in hit}
    assert latency == {int(row["Vaddr"]): int(row["Latency"]) for row in hit}

    engines = counter_tracks(found, "Occupancy")
    events = {key: it for key, it in read(folder / "occupancy.json").items() if key.isdigit()}
    assert len(engines) == len(events)
    for engine, listed in events.items():
        values = engines["Occupancy", f"Waves on engine {engine}"]
        cycles = [it[0] if isinstance(it, list) else 8 * (it >> 23) for it in listed]
        assert [time - origin for time, _ in values] == sorted(cycles)
        assert values[-1][1] == 0 < max(value for _, value in values)
    units = counter_tracks(found, "Occupancy by compute unit")
    for engine, unit, _, _, begin, length in waves:
        values = units["Occupancy by compute unit", f"Engine {engine}, compute unit {unit}"]
        assert [value for time, value in values if time - origin <= begin + length // 2][-1] > 0

    names, sums = read(folder / "filenames.json")["counter_names"], Counter()
    for file in folder.glob("se*_perfcounter.json"):
        for _, *values, _, bank in read(file)["data"]:
            sums.update(dict(zip(names[4 * bank :], values, strict=False)))
    for (_, name), values in counter_tracks(found, "Counters").items():
        sums[name] -= sum(value for _, value in values)
    assert set(sums.values()) == ({0} if names else set())

    listed = {item.name: item.arguments["bytes"] for item in found.of("file")}
    assert listed == {file.name: file.stat().st_size for file in run.rglob("*.att")}


def traced_run(folder):
    run = Run()
    run.call(1, 5_000_000, 5_001_000)
    run.kernel(1, 5_002_000, 5_003_000)
    return thread_trace.write(run.write(folder))


def test_it_joins_its_run_and_is_drawn_after_it(rocspan, tmp_path):
    traced_run(tmp_path / "in")
    found = assert_exact(rocspan.export(tmp_path / "in"), tmp_path / "in", arguments=True)
    assert [(it.name, it.start, it.end) for it in found.of("wave")] == [
        ("scale", 6_001_000, 6_001_120),
        ("scale", 6_001_040, 6_001_160),
    ]
    assert {it.track.pid for it in found.slices if it.category != "gpu_activity"} == {100}
    (occupancy,) = counter_tracks(found, "Occupancy").values()
    assert [value for _, value in occupancy] == [1, 2, 1, 0]
    assert [it.arguments["instruction_type"] for it in found.of("instruction")[:2]] == [
        "SMEM",
        "IMMED",
    ]


def test_json_lists_the_files_and_spans_sum_the_trace_up(rocspan, tmp_path):
    traced_run(tmp_path / "in")
    done = rocspan("export", "in", "-f", "json", "-o", "out")
    assert "no place for thread-trace records (17)" in done.stderr
    strings = load(tmp_path / "out_results.json")["strings"]
    assert strings["att_filenames"] == ["100_77_shader_engine_1_1.att"]
    assert strings["code_object_snapshot_filenames"] == ["", "", "100_gfx942_code_object_id_2.out"]
    assert len(timeline.load(rocspan.export(tmp_path / "out_results.json")).of("file")) == 2
    shutil.copy(tmp_path / "out_results.json", tmp_path / "in/100_results.json")

    spans = read_spans(rocspan.export(tmp_path / "in", name="out.otlp.jsonl"))
    events = {it["name"]: attributes(it) for span in spans for it in span.raw.get("events", [])}
    assert events["Thread trace"]["rocm.thread_trace.stall_cycles"] == 192
    assert events["Raw thread trace"]["file.size"] == 64
    assert sum(len(span.raw.get("events", [])) for span in spans) == 3, "each is there once"


def test_a_copy_counts_once(rocspan, tmp_path):
    traced_run(tmp_path / "in/a")
    shutil.copytree(tmp_path / "in/a", tmp_path / "in/b")
    found = timeline.load(rocspan.export(tmp_path / "in"))
    assert [len(found.of(category)) for category in ("kernel", "wave", "file")] == [1, 2, 2]


def test_a_wave_outside_the_folder_is_counted_as_missing(rocspan, tmp_path):
    folder = thread_trace.write(tmp_path / "in")
    index, name = folder / "filenames.json", "se1_sm2_sl0_wv0.json"
    (folder / name).rename(tmp_path / name)
    index.write_text(index.read_text().replace(name, f"../../{name}"))
    done = rocspan("export", *folder.glob("*.json"), "-o", "out.pftrace")
    assert "lost 1 (waves whose file is missing)" in done.stderr
    assert len(timeline.load(tmp_path / "out.pftrace").of("wave")) == 1


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        ({"version": "3.0.0", "wave_filenames": None}, "the thread trace has no waves"),
        ({"wave_filenames": {}}, "a thread trace that rocprof v2 decoded"),
    ],
)
def test_what_cannot_be_shown_is_refused_by_name(rocspan, tmp_path, index, cause):
    (tmp_path / "ui").mkdir()
    (tmp_path / "ui/filenames.json").write_text(json.dumps(index))
    (tmp_path / "ui/code.json").write_text('{"code": null}')
    done = rocspan("export", "ui", check=False)
    assert done.returncode == 1 and cause in done.stderr


def test_damaged_files_never_crash_it(rocspan, tmp_path):
    folder, chance = thread_trace.write(tmp_path / "in"), random.Random(1)
    pieces = ["-1", "null", "[]", "{}", '"x"', "1e9", "4294967296", str(2**56 - 1), str(2**64 - 1)]
    statuses = Counter()
    for _ in range(60):
        file = chance.choice(sorted(folder.iterdir()))
        text = file.read_text()
        words = text.replace(",", " , ").replace("[", "[ ").replace("]", " ]").split(" ")
        numbers = [at for at, word in enumerate(words) if word.isdigit()]
        words[chance.choice(numbers if chance.random() < 0.8 else range(len(words)))] = (
            chance.choice(pieces)
        )
        file.write_text(" ".join(words))
        statuses[rocspan("export", "in", "-o", "out.pftrace", check=False).returncode] += 1
        file.write_text(text)
    assert set(statuses) == {0, 1}
