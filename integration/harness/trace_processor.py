"""Asks Perfetto's own trace processor."""

import atexit
import functools
import json
import subprocess
from pathlib import Path
from typing import Any

from harness.places import TOOLS

Row = dict[str, Any]

IMPORT_ERRORS = """
    select name, value from stats
    where value > 0 and (severity != 'info' or name glob '*skipped*')"""


@functools.cache
def _server() -> "subprocess.Popen[bytes]":
    """One engine serves all the queries of a process, since starting it costs most."""
    pipe = subprocess.PIPE
    server = subprocess.Popen([TOOLS / "tp-query", "--serve"], stdin=pipe, stdout=pipe, stderr=pipe)
    atexit.register(server.kill)
    return server


def query(trace: Path, *statements: str) -> list[list[Row]]:
    """The rows of each statement. Each call loads the trace anew, so ask everything at once."""
    server = _server()
    assert server.stdin and server.stdout
    try:
        server.stdin.write(json.dumps([str(trace.absolute()), *statements]).encode() + b"\n")
        server.stdin.flush()
        answers = [server.stdout.readline() for _ in statements]
        if not answers[-1]:
            raise RuntimeError(f"{trace}: {server.communicate()[1].decode()}")
    except BaseException:
        # The next query must not get what is left of this one's answers.
        server.kill()
        _server.cache_clear()
        raise
    return [json.loads(answer) for answer in answers]
