"""The guide's commands, as typed, with the command and the examples copied out of the checkout."""

import re
import shutil

import pytest

from harness import apps
from harness.command import binary
from harness.live import tally
from harness.places import ROOT, installed

pytestmark = pytest.mark.apps

SECTIONS = dict(
    re.findall(r"(?ms)^## (.*?)\n(.*?)(?=^## |\Z)", (ROOT / "docs/guide.md").read_text())
)


def blocks(language, *titles):
    text = "".join(SECTIONS[title] for title in titles)
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", text)


def tables(text):
    """The title of each of a summary's tables, with the words of its lines."""
    found = re.findall(r"(?m)^([A-Z][\w ]+):.*\n((?:  .*\n)+)", text)
    return [(title, [line.split() for line in body.splitlines()]) for title, body in found]


def titles_in(text):
    return {title for title, _ in tables(text)}


def rows(printed, title):
    return [" ".join(row) for name, table in tables(printed) if name == title for row in table[1:]]


def follow(live, app, name, *titles):
    """Runs these sections' commands with `app`'s program as `name`. Returns each block's output."""
    shutil.copytree(ROOT / "examples/guide", live.folder, dirs_exist_ok=True)
    programs = live.folder / "bin"
    programs.mkdir()
    shutil.copy(binary(), programs / "rocspan")
    (programs / name).write_text(f'#!/bin/sh\nexec "{app.words[0]}" "$@"\n')
    (programs / name).chmod(0o755)
    env = {**app.env, "PATH": f"{programs}:{app.env.get('PATH', '/usr/bin:/bin')}"}
    printed = []
    for commands in blocks("sh", *titles):
        with live.started(["bash", "-ec", commands], gpus=app.gpus, env=env) as process:
            done = live.finish(process)
        assert done.status == 0, done.stderr
        assert "Trust: nothing is known to be missing" in done.stdout
        printed.append(done.stdout)
    for shown, output in zip(blocks("text", *titles), printed, strict=True):
        assert titles_in(shown) and titles_in(shown) <= titles_in(output)
    return printed


def test_every_section_with_commands_is_followed():
    followed = ["A slow step", "A source line", "A graph", "A straggler"]
    assert [title for title in SECTIONS if blocks("sh", title)] == followed


@apps.on_hip7
def test_a_slow_step_and_a_source_line(live):
    python = apps.python("")
    steps, lines, compared = follow(live, python, "python", "A slow step", "A source line")
    assert any(re.search(r" idle .* step 12$", row) for row in rows(steps, "Slowest steps"))
    at_least_the_sleep = r"([2-9]\d\dms|[\d.]+s) .* in load$"
    assert any(re.match(at_least_the_sleep, row) for row in rows(steps, "Longest idle gaps"))

    source = (live.folder / "train.py").read_text().splitlines()
    assert source[25 - 1].strip() == "row -= row.mean()"
    assert any(row.endswith(" 1,344 0 train.py:25 forward") for row in rows(lines, "Source lines"))
    assert any(row.endswith(" 693→42 cupy_mean") for row in rows(compared, "Kernel time"))


@apps.on_hip6
def test_a_graph(live):
    [printed] = follow(live, apps.llama_bench(live.folder), "llama-bench", "A graph")
    [graph] = rows(printed, "Graphs")
    assert graph.split()[1] == "32" and graph.endswith(" graph 1")
    held = tally(live.folder / "llama.pftrace")
    assert held.of("hip")["hipStreamSynchronize"] > 20 * 32
    assert held.of("copy")["Copy host to device"] > 8 * 32


@apps.on_hip7
def test_a_straggler(live):
    python = apps.python("").with_env(
        **apps.rccl_env(processes=True),
        LD_LIBRARY_PATH=str(installed("apps-rccl/usr/lib/x86_64-linux-gnu")),
    )
    [printed] = follow(live, apps.App(python.words, python.env, gpus=2), "python", "A straggler")
    # A busy machine may make rank 0 the last one now and then.
    [times] = re.findall(r"(\d+) of 11 rank 1 on ", "\n".join(rows(printed, "Stragglers")))
    assert int(times) > 11 / 2
    assert any(name == "rank 1" for _, name in tally(live.folder / "job.pftrace").slices)
