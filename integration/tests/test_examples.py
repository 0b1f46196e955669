"""The programs in `examples/` do what they say."""

import subprocess
from collections import defaultdict

from harness import reference
from harness.places import EXAMPLE, ROOT


def test_the_custom_sink_finds_each_kernels_longest_wait():
    waits = defaultdict(list)
    for call, work in reference.read(EXAMPLE).arrows:
        if work.category == "kernel":
            waits[work.name].append(work.start - call.start)
    command = ["cargo", "run", "--quiet", "--example", "custom_sink", "--", EXAMPLE]
    printed = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True)
    rows = [line.split(maxsplit=2) for line in printed.stdout.splitlines()[1:]]
    assert len(rows) == 2
    assert rows == [[str(len(w)), str(max(w)), name] for name, w in sorted(waits.items())]
