"""`rocspan open` gives the trace to ui.perfetto.dev, and to nobody else.

Every server here takes a free port. The browser's port 9001 is led there, as SSH would lead it."""

import codecs
import gzip
import http.client
import json
import os
import re
import socket
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness.command import TIMEOUT_S, binary, environment
from harness.places import EXAMPLE, TOOLS
from harness.waiting import wait_until

SITE = "https://ui.perfetto.dev"


@dataclass
class Served:
    process: subprocess.Popen
    link: str
    port: int
    said: str

    @property
    def path(self):
        return urlsplit(self.link.split("?url=")[1]).path

    def ask(self, method="GET", path=None, **headers):
        headers = {"Host": "127.0.0.1:9001", "Origin": SITE, **headers}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_S)
        sent = {name: value for name, value in headers.items() if value}
        connection.request(method, path or self.path, headers=sent)
        response = connection.getresponse()
        return response, response.read()


@contextmanager
def serving(folder, *args):
    said = folder / "said"
    with (
        said.open("w") as stderr,
        subprocess.Popen(
            [binary(), "open", "--port", "0", *args],
            cwd=folder,
            env=environment({"TMPDIR": str(folder)}),
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        ) as process,
    ):
        try:
            link = process.stdout.readline().strip()
            forward = re.search(r"ssh -N -L 9001:127\.0\.0\.1:(\d+) ", said.read_text())
            assert forward, said.read_text()
            yield Served(process, link, int(forward[1]), said.read_text())
        finally:
            process.kill()


def test_the_perfetto_ui_loads_the_trace_and_another_site_cannot(tmp_path):
    with serving(tmp_path, EXAMPLE) as served:
        visit = [TOOLS / "ui-open", served.link, str(served.port)]
        got = json.loads(subprocess.check_output(visit, timeout=TIMEOUT_S))
        assert got == {"other": {"reached": True, "bytes": None}, "kernels": 36}
        assert served.process.wait(TIMEOUT_S) == 0, "it ends once the browser has the trace"
    assert [file.name for file in tmp_path.iterdir()] == ["said"]


def test_only_the_site_gets_anything_and_only_at_the_secret_path(rocspan, tmp_path):
    trace = rocspan.export(EXAMPLE, name="a b&c.pftrace")
    with serving(tmp_path, trace) as served:
        assert re.fullmatch(r"/[0-9a-f]{32}/a_b_c\.pftrace", served.path)
        for wrong in [
            {"Origin": "https://other.test"},
            {"Origin": f"{SITE}.other.test"},
            {"Origin": "http://ui.perfetto.dev"},
            {"Origin": "null"},
            {"Origin": None},
            {"Origin": "https://other.test", "method": "OPTIONS"},
            {"Host": "other.test:9001"},
            {"path": "/"},
            {"path": "/a_b_c.pftrace"},
            {"path": f"/{'0' * 32}/a_b_c.pftrace"},
            {"method": "POST"},
        ]:
            response, body = served.ask(**wrong)
            assert (response.status, body) == (404, b""), wrong
            assert not [name for name in response.headers if name.lower().startswith("access-")]

        preflight, body = served.ask("OPTIONS", **{"Access-Control-Request-Method": "GET"})
        assert (preflight.status, body) == (200, b"")
        assert preflight.headers["Access-Control-Allow-Private-Network"] == "true"

        response, body = served.ask()
        assert response.headers["Access-Control-Allow-Origin"] == SITE
        assert body == trace.read_bytes()
        assert served.process.wait(TIMEOUT_S) == 0


def test_it_listens_on_loopback_and_each_link_is_new(tmp_path):
    with serving(tmp_path, EXAMPLE) as first, serving(tmp_path, EXAMPLE) as second:
        assert first.path != second.path
        sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
        ours = [row[1] for row in sockets if row[1].endswith(f":{first.port:04X}")]
        assert ours == [f"0100007F:{first.port:04X}"]


def test_another_user_who_has_seen_the_link_gets_nothing(tmp_path):
    if os.geteuid() != 0:
        pytest.skip("only root can connect as another user")
    # Python loads this at its first connection, from a folder that the other user may not read.
    codecs.lookup("idna")
    with serving(tmp_path, EXAMPLE) as served:
        os.seteuid(65534)
        try:
            with pytest.raises(ConnectionError):
                served.ask()
        finally:
            os.seteuid(0)
        assert served.ask()[0].status == 200


def test_keep_serves_again_and_an_idle_connection_holds_nobody_up(tmp_path):
    with (
        serving(tmp_path, EXAMPLE, "--keep") as served,
        socket.create_connection(("127.0.0.1", served.port)),
    ):
        assert served.ask()[1] == served.ask()[1] != b""


def test_a_large_trace_gets_advice_and_a_broken_download_another_chance(tmp_path):
    with (tmp_path / "large.pftrace").open("wb") as file:
        file.write(b"\n")
        file.truncate(120_000_000)
    with serving(tmp_path, "large.pftrace") as served:
        assert "too large for a browser" in served.said
        with socket.create_connection(("127.0.0.1", served.port)) as broken:
            head = f"GET {served.path} HTTP/1.1\r\nHost: 127.0.0.1:9001\r\nOrigin: {SITE}\r\n\r\n"
            broken.sendall(head.encode())
            assert broken.recv(12) == b"HTTP/1.1 200"
        assert len(served.ask()[1]) == 120_000_000


def test_the_browser_is_started_with_the_link(tmp_path):
    """In a network of its own, where port 9001 is nobody else's."""
    alone = ["unshare", "--net", "--map-root-user"]
    if subprocess.run([*alone, "true"], capture_output=True).returncode != 0:
        pytest.skip("unshare cannot make a network namespace here")
    browser, given = tmp_path / "browser", tmp_path / "given"
    browser.write_text(f'#!/bin/sh\necho "$@" > {given}.new; mv {given}.new {given}\n')
    browser.chmod(0o700)
    script = 'ip link set lo up && exec "$@"'
    command = [*alone, "sh", "-c", script, "sh", binary(), "open", EXAMPLE]
    env = environment({"BROWSER": str(browser)})
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            link = process.stdout.readline()
            assert link.startswith(f"{SITE}/#!/?url=http://127.0.0.1:9001/")
            wait_until("the browser is started", given.exists)
            assert given.read_text() == link
        finally:
            process.kill()


def test_faults_are_named(rocspan, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = rocspan("open", EXAMPLE, "--port", str(taken.getsockname()[1]), check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "is taken" in done.stderr
    (tmp_path / "notes.pftrace").write_text("This is no trace.")
    done = rocspan("open", "notes.pftrace", "--port", "0", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "notes.pftrace: not a recording" in done.stderr


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("jax.trace.json.gz", gzip.compress(b'{"traceEvents":[{"ph":"X","name":"fusion"}]}')),
        ("perfetto-trace-7.proto", b"\n\x04\x40\x01\x50\x01"),
        ("perf.data", b"PERFILE2\0"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_what_only_perfetto_reads_is_handed_on_as_it_is(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with serving(tmp_path, name) as served:
        assert served.ask()[1] == content
