"""Loopback ports that no test in another process will use.

A port that the kernel chose would not do: while a test leaves it closed, to play a receiver that
is late or down, the kernel may give it to another test.
"""

import functools
import itertools
import socket
from collections.abc import Iterator

# Below the ports that Linux chooses from, which by default begin at 32768.
PORTS = range(20_000, 32_000)
BLOCK_SIZE = 100


@functools.cache
def _own_block() -> tuple[socket.socket, Iterator[int]]:
    """A socket whose abstract name claims a block for as long as this process lives; its ports."""
    claim = socket.socket(socket.AF_UNIX)
    for first in PORTS[::BLOCK_SIZE]:
        try:
            claim.bind(f"\0rocspan-test-ports-{first}")
        except OSError:
            continue
        return claim, itertools.cycle(range(first, first + BLOCK_SIZE))
    raise RuntimeError(f"other tests have claimed all the ports in {PORTS}")


def _is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def free_ports(count: int) -> list[int]:
    """Distinct ports of this process's block, on which nothing listens."""
    _, block = _own_block()
    free = list(itertools.islice(filter(_is_free, itertools.islice(block, BLOCK_SIZE)), count))
    assert len(free) == count, "this process's block of ports is full"
    return free
