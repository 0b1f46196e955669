"""A Perfetto file of ours is a whole recording."""

import signal

import pytest

from harness import timeline
from harness.corpus import cases
from harness.live import hear
from harness.places import EXAMPLE
from harness.rig import need_null_gpu, one_runtime
from harness.samples import SAMPLES, picture, sample
from harness.waiting import wait_until


def assert_read_back(rocspan, trace):
    first, second = picture(trace), picture(rocspan.export(trace, name="again.pftrace"))
    assert first
    assert (first - second, second - first) == ({}, {})


@pytest.mark.parametrize("name", ["rocprofv3.json", "kineto.json", "roctracer.txt", "rpd.sql"])
def test_a_sample(rocspan, tmp_path, name):
    assert_read_back(rocspan, rocspan.export(sample(name, tmp_path / "in")))


@cases(
    "same-run/sys-trace",
    "kineto/sglang-decode",
    "rocprofv3-csv/course-counters-12-passes",
    "rocprofv3-csv/docs-samples-2025-08",
    "rocprofv3-csv/r9700-counters-kernels",
    "rpd/matmul",
    "roctracer-text/gfx942-matmul-all-forms",
)
def test_a_real_recording(rocspan, corpus, case):
    assert_read_back(rocspan, rocspan.export(corpus / case))


@one_runtime
@pytest.mark.parametrize(("program", "status"), [("mixed", 0), ("death kill", -signal.SIGKILL)])
def test_a_live_trace(rocspan, live, program, status):
    assert_read_back(rocspan, live(program, "--sys-trace", gpus=2, status=status).trace)


@one_runtime
def test_work_that_was_never_reported(rocspan, live):
    need_null_gpu("kernels that may hang")
    with live.started(live.command("hung")) as running:
        assert hear(running) == "waiting"
        wait_until("the kernel hangs", lambda: live.rig.device().hung)
        running.terminate()
        assert live.finish(running).timeline.of("unreported")
    assert_read_back(rocspan, live.trace)


def test_a_file_that_is_cut_off(rocspan, tmp_path):
    whole = rocspan.export(EXAMPLE, name="whole.pftrace")
    (tmp_path / "cut").write_bytes(whole.read_bytes()[: whole.stat().st_size * 3 // 4])
    assert "cut off" in rocspan("export", "cut", "-o", "out.pftrace").stderr
    saved, all = (
        {(item.name, item.start, item.end) for item in timeline.load(trace).of("hip", "kernel")}
        for trace in (tmp_path / "out.pftrace", whole)
    )
    assert saved < all
    assert len(saved) > len(all) / 2


def test_a_newer_format_is_refused_by_its_version(rocspan, tmp_path):
    stored = (SAMPLES / "format-1.pftrace").read_bytes()
    (tmp_path / "new").write_bytes(stored.replace(b"rocspan format 1", b"rocspan format 9"))
    done = rocspan("export", "new", check=False)
    assert done.returncode == 1
    assert "format 9" in done.stderr


def test_the_stored_file_of_format_2_gives_what_it_was_written_from(rocspan):
    stored = rocspan.export(SAMPLES / "format-2.pftrace", name="stored.pftrace")
    categories = ["hip", "roctx", "kernel", "copy", "memory", "scratch", "sample"]
    fresh = rocspan.export(SAMPLES / "rocprofv3.json")
    assert picture(stored, *categories) == picture(fresh, *categories)
