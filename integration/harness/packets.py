"""The bytes of a Perfetto file, for what its reader would not show."""

import zlib
from collections.abc import Iterator
from pathlib import Path


def _fields(message: bytes) -> Iterator[tuple[int, bytes]]:
    """The length-delimited fields of a protobuf message."""
    at = 0

    def varint() -> int:
        nonlocal at
        value = shift = 0
        while True:
            value |= (message[at] & 127) << shift
            at, shift = at + 1, shift + 7
            if message[at - 1] < 128:
                return value

    while at < len(message):
        number, wire = divmod(varint(), 8)
        if wire == 0:
            varint()
            continue
        size = varint() if wire == 2 else {1: 8, 5: 4}[wire]
        at += size
        if wire == 2:
            yield number, message[at - size : at]


def decompressed(trace: Path) -> bytes:
    """A Perfetto file's bytes, followed by what its `compressed_packets` hold."""
    whole = trace.read_bytes()
    chunks = (value for _, packet in _fields(whole) for n, value in _fields(packet) if n == 50)
    return b"".join([whole, *map(zlib.decompress, chunks)])
