"""A loopback server whose answers a test scripts."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG_UP = object()


@dataclass
class Request:
    path: str
    headers: dict
    body: object
    port: int


@dataclass
class Mock:
    url: str = ""
    requests: list = field(default_factory=list)
    stopping: threading.Event = field(default_factory=threading.Event)


@contextmanager
def serving(answer):
    """`answer(request)` returns a status, a body and optionally headers; HANG_UP; or None to stall."""
    mock = Mock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def respond(self):
            data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = Request(
                self.path, dict(self.headers), json.loads(data or "null"), self.client_address[1]
            )
            mock.requests.append(request)
            outcome = answer(request)
            if outcome is None:
                mock.stopping.wait()
            if outcome is None or outcome is HANG_UP:
                self.close_connection = True
                return
            status, body, *headers = outcome
            payload = (body if isinstance(body, str) else json.dumps(body)).encode()
            self.send_response(status)
            for name, value in {"Content-Length": len(payload), **dict(*headers)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(payload)

        do_GET = do_POST = respond

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    mock.url = f"http://127.0.0.1:{server.server_port}"
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    try:
        yield mock
    finally:
        mock.stopping.set()
        server.shutdown()
        server.server_close()
        thread.join()
