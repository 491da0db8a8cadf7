"""HTTP servers on loopback: one with a custom handler, and one that delays its responses."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from tests.lab.process import LOOPBACK, find_free_port


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes


class _Listener(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    def serve_request(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = dict(parse_qsl(url.query))
        request = Request(self.command, url.path, query, dict(self.headers), body)
        self.server.owner.requests.append(request)
        status, content, *headers = self.server.owner.handler(request)
        content = content.encode() if isinstance(content, str) else content
        with contextlib.suppress(OSError):
            self.send_response(status)
            for name, value in {"Content-Length": len(content), **dict(*headers)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = serve_request

    def log_message(self, *_):
        pass


class WebServer:
    """`handler(request)` returns `(status, body)` or `(status, body, headers)`."""

    def __init__(self, handler, ssl_context=None):
        self.handler, self._ssl_context = handler, ssl_context
        self.requests = []
        self.port = find_free_port()
        self.url = f"http://{LOOPBACK}:{self.port}"

    def __enter__(self):
        self._listener = _Listener((LOOPBACK, self.port), _Handler)
        self._listener.owner = self
        if context := self._ssl_context:
            self._listener.socket = context.wrap_socket(self._listener.socket, server_side=True)
        threading.Thread(target=self._listener.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown()
        self._listener.server_close()


class DelayServer(WebServer):
    """Responds to `/?seconds=S` after S seconds."""

    def __init__(self):
        super().__init__(self._delay_response)
        self._pending = set()

    @property
    def pending_count(self):
        return len(self._pending)

    def release(self):
        """Responds to every pending request immediately."""
        for event in self._pending.copy():
            event.set()

    def _delay_response(self, request):
        self._pending.add(event := threading.Event())
        event.wait(float(request.query.get("seconds", 0)))
        self._pending.remove(event)
        return 200, "{}", {"Content-Type": "application/json"}

    def __exit__(self, *_):
        self.release()
        super().__exit__()
