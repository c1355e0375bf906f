"""An HTTP proxy on loopback that shows each request to a test, and cuts the connections that the test chooses."""

import contextlib
import http.client
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

# What a test can have done with a request.
BEFORE, MIDWAY, AFTER, BUSY = "cut before it is sent", "cut in its reply", "cut before its reply", "answer 503"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.lock:
            self.server.requests.append((self.command, self.path))
            fault = self.server.on_request(self.command, self.path, self.headers)
        if fault == BUSY:
            return self.send_error(503)
        if fault != BEFORE:
            with contextlib.closing(http.client.HTTPConnection(self.server.target)) as connection:
                connection.request(self.command, self.path, body, dict(self.headers))
                reply = connection.getresponse()
                content = reply.read()
        if fault in (None, MIDWAY):
            self.send_response_only(reply.status)
            for name, value in reply.getheaders():
                if name.lower() not in ("transfer-encoding", "content-length"):
                    self.send_header(name, value)
            self.send_header("Content-Length", reply.getheader("Content-Length", len(content)))
            self.end_headers()
            self.wfile.write(content[: len(content) // 2] if fault else content)
        if fault:
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    def log_message(self, *_):
        pass


class Proxy(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, endpoint):
        super().__init__(("127.0.0.1", 0), Handler)
        self.target, self.url = urlsplit(endpoint).netloc, f"http://127.0.0.1:{self.server_port}"
        self.lock, self.requests = threading.Lock(), []
        self.on_request = lambda method, path, headers: None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_):
        """A client that was killed has gone."""
