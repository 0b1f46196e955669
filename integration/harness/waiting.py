"""Waits for a condition, never for a length of time."""

import time
from collections.abc import Callable

PATIENCE_S = 60


def wait_until(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain until {what}"
        time.sleep(0.05)
