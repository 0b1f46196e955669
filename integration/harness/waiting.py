"""Waits for a condition, never for a length of time."""

import time
from collections.abc import Callable

WAIT_TIMEOUT_S = 60


def wait_until(what: str, condition: Callable[[], object], seconds: float = WAIT_TIMEOUT_S) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain until {what}"
        time.sleep(0.05)
