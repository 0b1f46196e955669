"""Asks Perfetto's own trace processor."""

import json
import subprocess
from pathlib import Path
from typing import Any

from harness.places import TOOLS

Row = dict[str, Any]

IMPORT_ERRORS = """
    select name, value from stats
    where value > 0 and (severity != 'info' or name glob '*skipped*')"""


def query(trace: Path, *statements: str) -> list[list[Row]]:
    """The rows of each statement. Loading costs most, so ask everything at once."""
    done = subprocess.run([TOOLS / "tp-query", "--json", trace, *statements], capture_output=True)
    if done.returncode != 0:
        raise RuntimeError(f"{trace}: {done.stderr.decode()}")
    return [json.loads(line) for line in done.stdout.splitlines()]
