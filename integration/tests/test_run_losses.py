"""Under load and failure the program is unharmed, and what is not in the trace is counted."""

import json
import os
import re
import signal
import socket
import subprocess

import pytest

from harness import timeline
from harness.command import binary
from harness.live import SOURCE, ask, hear, tally
from harness.receiver import read_spans
from harness.rig import one_runtime
from harness.trace_processor import query
from harness.waiting import wait_until

NAMES = {f"range {number}" for number in range(100)}


def reported_losses(stderr):
    """The numbers on the lines that speak of a loss."""
    lines = re.findall(r"(?im)^.*(?:lost|dropped|unsent|not (?:arrive|written)).*$", stderr)
    return {int(n.replace(",", "")) for n in re.findall(r"\d[\d,]*", "\n".join(lines))}


def with_small_disk(folder, command, size="64k"):
    """The command, in a mount namespace of its own where `folder` holds only `size`."""
    alone = ["unshare", "--map-root-user", "--mount"]
    mount = f'mount -t tmpfs -o size={size} small "$0"'
    tried = subprocess.run([*alone, "sh", "-c", mount, folder], capture_output=True, text=True)
    if tried.returncode != 0:
        pytest.skip(f"unshare cannot make a small disk here: {tried.stderr.strip()}")
    return [*alone, "sh", "-c", f'{mount} && exec "$@"', str(folder), *command]


@one_runtime
def test_four_threads_of_50000_ranges_lose_none(live):
    found = tally(live("ranges 4 50000").trace)
    assert found.of("roctx") == dict.fromkeys(NAMES, 2000)
    assert found.lost == 0


@one_runtime
def test_threads_that_rocspan_has_forgotten_keep_their_names_and_ranges(live):
    done = live("short_threads 2500")
    done.assert_whole()
    ranges = {it.name: it for it in done.timeline.of("roctx")}
    assert ranges.pop("all").end >= ranges["task 2499"].end
    on_threads = "select s.name, t.name as thread from slice s join thread_track k"
    [rows] = query(done.trace, f"{on_threads} on s.track_id = k.id join thread t using (utid)")
    threads = {row["name"]: row["thread"] for row in rows if row["name"] in ranges}
    assert threads == {f"task {number}": f"short {number}" for number in range(2500)}


@one_runtime
def test_a_full_ring_drops_and_counts_and_keeps_the_names(live):
    total = 3_000_000
    script = f'echo ready; read _; "$0" 1 {total}; echo "status $?"'
    with live.started(live.command(["sh", "-c", script, live.rig.path("ranges")])) as rocspan:
        assert hear(rocspan) == "ready"
        os.kill(rocspan.pid, signal.SIGSTOP)
        assert ask(rocspan, "go") == "status 0"
        os.kill(rocspan.pid, signal.SIGCONT)
        done = live.finish(rocspan)
    found = tally(done.trace)
    assert set(found.of("roctx")) == NAMES
    assert sum(found.of("roctx").values()) + found.lost == total
    assert found.lost > 0
    assert found.lost in reported_losses(done.stderr)


@one_runtime
def test_a_full_ring_drops_calls_before_launches_and_those_before_work_and_ranges(live):
    waits, launches = 12_000, 2_000

    def is_all_written():
        asked = [binary(), "summary", "--json", live.trace]
        summary = subprocess.run(asked, capture_output=True, text=True).stdout
        return '"last"' in summary and len(live.rig.device().kernels) > launches

    with live.started(live.command("scripted", ["--ring-size", 1])) as rocspan:
        ask(rocspan, "timed:1:1 wait")
        os.kill(rocspan.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, rocspan.pid, os.WSTOPPED)
        # The launches are not waited for, so that another thread's ring takes their kernels.
        ask(rocspan, f"{'wait ' * waits} timed:{launches}:1 push:last pop")
        os.kill(rocspan.pid, signal.SIGCONT)
        wait_until("the ring is empty, and all kernels have run", is_all_written)
        done = live.finish(rocspan)
    found = tally(done.trace)
    assert (found.of("kernel"), found.of("roctx")) == ({"timed_kernel": launches + 1}, {"last": 1})
    kept = [found.of("hip")[name] - 1 for name in ("hipDeviceSynchronize", "hipLaunchKernel")]
    assert 0 < kept[0] < waits and 0 < kept[1] < launches
    assert sum(kept) + found.lost == waits + launches


@one_runtime
def test_a_full_disk_stops_one_output_and_nothing_else(live, tmp_path):
    small = tmp_path / "small"
    small.mkdir()
    run = live.command("ranges 4 50000", ["-o", small / "cut.pftrace"])
    keep = ["sh", "-c", '"$@"; status=$?; cp small/cut.pftrace .; exit $status', "sh"]
    with live.started(with_small_disk(small, [*keep, *run])) as rocspan:
        done = live.finish(rocspan)
    assert done.status == 0, done.stderr
    assert sum(tally(done.trace).of("roctx").values()) == 200_000
    assert "cut.pftrace" in done.stderr
    assert done.stderr.count("No space left") in (1, 2), "say it when it happens, and at the end"
    kept = sum(tally(tmp_path / "cut.pftrace").of("roctx").values())
    assert kept < 200_000
    assert 200_000 - kept in reported_losses(done.stderr)


def ranges_in_pieces(folder):
    """A range that is open at a cut stands in the next piece too."""
    pieces = [timeline.load(piece, arguments=True) for piece in folder.glob("*.pftrace")]
    ranges = [it for piece in pieces for it in piece.of("roctx")]
    return sum("args.rocspan_first_piece" not in it.arguments for it in ranges)


def ranges_in_spans(folder):
    return sum(span.full_name in NAMES for span in read_spans(folder / "cut.otlp.jsonl"))


def ranges_in_csv(folder):
    return len((folder / "cut_marker_api_trace.csv").read_text().splitlines()[1:])


def ranges_in_json(folder):
    files = [json.loads(file.read_text()) for file in folder.glob("*.json")]
    return sum(len(it["rocprofiler-sdk-tool"][0]["buffer_records"]["marker_api"]) for it in files)


@one_runtime
@pytest.mark.parametrize(
    ("options", "count"),
    [
        ("-o small/cut.pftrace --rotate 100KB", ranges_in_pieces),
        ("-o small/cut.otlp.jsonl", ranges_in_spans),
        ("-o small/cut -f csv", ranges_in_csv),
        ("-o small/cut -f json", ranges_in_json),
    ],
    ids=["rotated", "spans", "csv", "json"],
)
def test_every_output_counts_what_a_failed_write_lost(live, tmp_path, options, count):
    small = tmp_path / "small"
    small.mkdir()
    run = [str(binary()), "run", *options.split(), "--", *map(str, live.program("ranges 4 50000"))]
    keep = ["sh", "-c", '"$@"; status=$?; cp -r small kept; exit $status', "sh"]
    with live.started(with_small_disk(small, [*keep, *run], size="400k")) as rocspan:
        done = live.finish(rocspan)
    assert done.status == 0, done.stderr
    kept = count(tmp_path / "kept")
    assert kept < 200_000
    assert 200_000 - kept in reported_losses(done.stderr), done.stderr


@one_runtime
def test_a_full_shared_memory_folder_does_not_harm_the_program(live):
    with live.started(with_small_disk("/dev/shm", live.command("ranges 4 50000"))) as rocspan:
        done = live.finish(rocspan)
    assert done.status == 0, done.stderr
    found = tally(done.trace)
    assert sum(found.of("roctx").values()) + found.lost == 200_000 or "space" in done.stderr


@one_runtime
def test_a_stuck_otlp_endpoint_holds_up_neither_the_program_nor_the_file(live):
    # It takes connections and never reads from them.
    with socket.create_server(("127.0.0.1", 0)) as stuck:
        url = f"http://127.0.0.1:{stuck.getsockname()[1]}"
        done = live("ranges 4 5000", "--otlp", url, "--otlp-deadline", "2s")
    found = tally(done.trace)
    assert sum(found.of("roctx").values()) == 20_000
    [kept] = live.folder.glob("rocspan-unsent-*.otlp.jsonl")
    unsent = read_spans(kept)
    assert sum(span.full_name in NAMES for span in unsent) == 20_000
    assert len(unsent) in reported_losses(done.stderr)


def test_another_tracer_shares_hips_callback_or_the_gap_is_reported(live):
    done = live([live.rig.path("rival"), live.rig.path("libcounting.so")])
    assert "and 20 kernels" in done.stdout, "the other tracer was harmed"
    found = tally(done.trace)
    seen = found.of("hip")["hipLaunchKernel"], found.of("kernel")["timed_kernel"]
    assert min(seen) >= 10
    assert seen == (30, 30) or re.search(r"(?i)other (tracer|tool|profiler)", done.stderr)


@one_runtime
def test_an_unknown_release_of_hip_is_named_and_not_hooked(live, tmp_path):
    if SOURCE == "sdk":
        pytest.skip("the sdk source does not use HIP's callback")
    library = tmp_path / "libamdhip64.so.99"
    (tmp_path / "hip.c").write_text("""
        #include <stdio.h>
        int hipInit(unsigned flags) { return 0; }
        int hipRuntimeGetVersion(int *version) { *version = 990000000; return 0; }
        const char *hipApiName(unsigned id) { return "unknown"; }
        const char *hipGetCmdName(unsigned id) { return "unknown"; }
        void hipRegisterTracerCallback(void *callback) { puts("hooked"); }""")
    (tmp_path / "main.c").write_text("int hipInit(unsigned); int main() { return hipInit(0); }")
    for arguments in (
        ["-shared", "-fPIC", f"-Wl,-soname,{library.name}", "hip.c", "-o", library],
        ["main.c", library, f"-Wl,-rpath,{tmp_path}", "-o", "main"],
    ):
        subprocess.run(["cc", *arguments], cwd=tmp_path, check=True)
    done = live([tmp_path / "main"])
    assert done.stdout == ""
    assert re.search(r"(HIP |\.so\.)99", done.stderr)
