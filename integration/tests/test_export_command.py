"""What `rocspan export` reads, where it writes, and what it says."""

import gzip
import os
import re
import shutil
import stat

import pytest

from harness.exactness import assert_exact
from harness.places import EXAMPLE
from harness.terminal import on_terminal


def gzipped(files, folder):
    folder.mkdir()
    for file in files:
        (folder / f"{file.name}.gz").write_bytes(gzip.compress(file.read_bytes()))
    return folder


def test_gzipped_csv_files(rocspan, tmp_path):
    assert_exact(rocspan.export(gzipped(EXAMPLE.iterdir(), tmp_path / "in")), EXAMPLE)


def test_a_gzipped_database(rocspan, tmp_path, corpus):
    database = corpus / "same-run/runtime-trace/runtime_results.db"
    [packed] = gzipped([database], tmp_path / "in").iterdir()
    assert_exact(rocspan.export(packed), database)
    assert list(packed.parent.iterdir()) == [packed]


def test_an_input_named_twice_counts_once(rocspan):
    assert_exact(rocspan.export(EXAMPLE, EXAMPLE / "runtime_kernel_trace.csv", EXAMPLE), EXAMPLE)


@pytest.mark.parametrize(
    "resave",
    [
        pytest.param(lambda text: "\ufeff" + text.replace("\n", "\r\n"), id="BOM and CRLF"),
        pytest.param(lambda text: text.replace("\n", "\n\n"), id="empty rows"),
        pytest.param(lambda text: text + "Total,,,,,7,8\n", id="a row of totals"),
        pytest.param(lambda text: "Run of Tuesday\n" + text, id="a title"),
        pytest.param(lambda text: re.sub(r",(?! )", ";", text), id="semicolons"),
        pytest.param(lambda text: re.sub(r",(?! )", "\t", text), id="tabs"),
        pytest.param(lambda text: re.sub(r"\A.*", lambda m: m[0].lower(), text), id="lower case"),
    ],
)
def test_files_that_a_person_saved_again(rocspan, tmp_path, resave):
    folder = shutil.copytree(EXAMPLE, tmp_path / "in")
    for file in folder.iterdir():
        file.write_text(resave(file.read_text()), encoding="utf-8")
    # The same bytes as a file that the trace processor has checked.
    assert (
        rocspan.export(folder).read_bytes()
        == rocspan.export(EXAMPLE, name="b.pftrace").read_bytes()
    )


def test_the_output_is_its_owners_alone_even_where_it_replaces_a_public_file(rocspan, tmp_path):
    old = tmp_path / "old.pftrace"
    old.write_text("old")
    old.chmod(0o666)
    umask = os.umask(0)
    try:
        rocspan("export", EXAMPLE, "-o", "new.pftrace", "-o", old)
    finally:
        os.umask(umask)
    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()}
    assert modes == {"new.pftrace": 0o600, "old.pftrace": 0o600}
    assert_exact(old, EXAMPLE)


def test_the_default_name_overwrites_nothing(rocspan, tmp_path):
    said = rocspan("export", EXAMPLE).stderr
    [first] = tmp_path.iterdir()
    assert first.suffix == ".pftrace"
    assert first.name in said
    first.write_text("kept")
    said = rocspan("export", EXAMPLE).stderr
    [second] = set(tmp_path.iterdir()) - {first}
    assert second.name in said
    assert first.read_text() == "kept"
    assert_exact(second, EXAMPLE)


def test_the_closing_line_says_what_was_read_linked_written_and_lost(rocspan):
    done = rocspan("export", EXAMPLE, "-o", "out.pftrace")
    assert done.stdout == ""
    for part in ("193 calls", "36 kernels", "48 copies", "84 of 84", "out.pftrace", "lost"):
        assert part in done.stderr


def test_a_progress_bar_is_drawn_on_a_terminal_and_not_into_a_pipe(rocspan, tmp_path):
    args = "export", EXAMPLE, "-o", "out.pftrace"
    piped, shown = rocspan(*args).stderr, on_terminal(tmp_path, *args)
    assert re.search(r"\d+%", shown)
    assert "\x1b[2K" in shown, "the bar is erased"
    assert "out.pftrace" in shown.rpartition("\x1b[2K")[2]
    assert not re.search(r"\x1b|\d+%", piped)
