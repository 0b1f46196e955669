"""Runs the command as a person at a terminal would."""

import os
import pty
import subprocess
import termios
from contextlib import suppress
from pathlib import Path

from harness.command import binary, environment


def on_terminal(folder: Path, *args: str | Path) -> str:
    """All that the command writes to a terminal of 120 columns, control sequences included."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 120))
    env, shown = environment({"TERM": "xterm"}), b""
    with subprocess.Popen(
        [binary(), *args], cwd=folder, env=env, stdin=theirs, stdout=theirs, stderr=theirs
    ) as command:
        os.close(theirs)
        # Linux reports the other side's closing as an error.
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                shown += chunk
        os.close(ours)
    assert command.returncode == 0, shown
    return shown.decode()
