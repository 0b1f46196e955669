"""The programs in `examples/` do what they say."""

import re
import subprocess
from collections import defaultdict

from harness import reference
from harness.command import example
from harness.places import EXAMPLE


def test_the_custom_sink_finds_each_kernels_longest_wait():
    waits = defaultdict(list)
    for call, work in reference.read(EXAMPLE).flows:
        if work.category == "kernel":
            waits[work.name].append(work.start - call.start)
    command = [example("custom_sink"), EXAMPLE]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    rows = [line.split(maxsplit=2) for line in printed.stdout.splitlines()[1:]]
    assert len(rows) == 2
    assert rows == [[str(len(w)), str(max(w)), name] for name, w in sorted(waits.items())]


def test_a_program_records_itself(live):
    # The runtime's libraries may need its own C library, so the example gets the same loader.
    linked = subprocess.check_output(["readelf", "-ld", live.rig.path("graph")], text=True)
    loader = re.search(r"interpreter: (.*)\]", linked)[1]
    folder = re.search(r"rpath: \[([^:\]]*)", linked)[1]
    command = [loader, "--library-path", folder, example("record_self"), folder]
    with live.started(command) as process:
        done = live.finish(process)
    assert done.status == 0, done.stderr
    assert "not traced" not in done.stderr
    # Two threads report work, so the ranges may be summed up in either order.
    total, step, warm_up = sorted(done.stdout.splitlines())
    assert total == "6 calls, 0 records lost"
    times = [fill.end - fill.start for fill in live.rig.device().dispatches[-4:]]
    for line, name, fills in (warm_up, "warm up", times[:1]), (step, "step", times[1:]):
        found = re.fullmatch(rf"{name}: (\d+) fills of (\d+) bytes in all took (\d+) ns.*", line)
        assert [int(found[1]), int(found[2])] == [len(fills), len(fills) << 20]
        assert abs(int(found[3]) - sum(fills)) <= 100 * len(fills)
