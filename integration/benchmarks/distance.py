"""A relay on loopback that makes a server of the benchmark's own seem far away."""

import queue
import socket
import socketserver
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress


def _carry(source: socket.socket, target: socket.socket, delay: float) -> None:
    """Everything arrives `delay` late, however much is on its way."""
    on_the_way: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def read() -> None:
        with suppress(OSError):
            while data := source.recv(1 << 20):
                on_the_way.put((time.monotonic() + delay, data))
        on_the_way.put((0, b""))

    threading.Thread(target=read, daemon=True).start()
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for due, data in iter(on_the_way.get, (0, b"")):
            time.sleep(max(0, due - time.monotonic()))
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


@contextmanager
def far_away(url: str, round_trip: float) -> Iterator[str]:
    """The URL by which the server at `url`, on loopback, is `round_trip` seconds away."""
    port = int(url.rpartition(":")[2])

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            time.sleep(round_trip)  # TCP's handshake
            with socket.create_connection(("127.0.0.1", port)) as server:
                back = threading.Thread(target=_carry, args=[server, self.request, round_trip / 2])
                back.start()
                _carry(self.request, server, round_trip / 2)
                back.join()

    class Server(socketserver.ThreadingTCPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{relay.server_address[1]}"
        finally:
            relay.shutdown()
