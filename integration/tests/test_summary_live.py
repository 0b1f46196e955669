"""The summary of a live trace: in short when `run` ends, and from its file."""

import json
import re

from harness.attach import serving
from harness.rig import one_runtime
from harness.waiting import wait_until


def test_run_ends_with_the_top_kernels_and_the_gpus(live):
    done = live("streams")
    assert "Kernels" not in done.stdout
    *short, closing = done.stderr.splitlines()
    assert closing.startswith("rocspan: read ")
    assert max(map(len, short)) <= 80
    kernels = len(live.rig.device().kernels)
    assert re.search(rf"(?m)^rocspan: Kernels: {kernels:,} in ", done.stderr)
    assert re.search(r"(?m)^rocspan: +[█░]{20} .*GPU 0", done.stderr)


@one_runtime
def test_a_lower_log_level_leaves_it_out(live):
    assert "rocspan" not in live("launch_loop 10", "--log-level", "warning").stderr


def test_the_file_is_trusted_and_names_its_source_and_runtime(live, rocspan):
    trace = live("streams").trace
    found = json.loads(rocspan("summary", "--check", "--json", trace).stdout)
    [source] = found["trust"]["sources"]
    assert source["name"] in ("runtime", "sdk")
    if live.rig.runtime.startswith("hip"):
        assert source["versions"]["hip"].startswith(live.rig.runtime.removeprefix("hip"))
    assert all(copies["bytes_per_second"] > 0 for copies in found["copies"])
    assert sum(kernel["calls"] for kernel in found["kernels"]) == len(live.rig.device().kernels)


@one_runtime
def test_attach_ends_with_it_too(live):
    with serving(live, "dormant") as server, server.attached() as attachment:
        before = len(live.rig.device().kernels)
        wait_until("it has served", lambda: len(live.rig.device().kernels) > before + 100)
        assert re.search(r"(?m)^rocspan: +100\.0% .* simple_kernel$", attachment.detach().stderr)
