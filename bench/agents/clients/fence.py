"""Keeps a client's HTTP traffic on loopback, by giving it a web proxy that refuses everything."""

import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def fence(refused: list[str]) -> Iterator[dict[str, str]]:
    """Yields the child's proxy variables, and appends to `refused` each outside address that it asks for."""

    class Refuse(socketserver.StreamRequestHandler):
        timeout = 5

        def handle(self) -> None:
            with suppress(OSError):
                refused.extend(self.rfile.readline(2000).decode("latin-1").split()[1:2])
                self.wfile.write(b"HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Refuse) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_address[1]}"
        try:
            yield {"HTTPS_PROXY": url, "HTTP_PROXY": url, "NO_PROXY": "127.0.0.1,localhost"}
        finally:
            server.shutdown()
