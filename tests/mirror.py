"""A download mirror on loopback that can misbehave."""

import threading
import time
import zlib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    """The first folder of a path chooses the behaviour, the rest the file.

    Under "script", the server's `script` answers: each function once, and the last for ever.
    """

    def do_GET(self):
        mode, _, self.name = self.path[1:].partition("/")
        self.server.requests.append((mode, self.name, self.headers["User-Agent"]))
        self.server.headers.append(self.headers)
        self.body = self.server.files.get(self.name)
        with suppress(OSError):  # The client has hung up.
            if self.body is None or mode in ("404", "503"):
                self.send_error(503 if mode == "503" else 404)
            elif mode == "script":
                script = self.server.script
                (script.pop(0) if len(script) > 1 else script[0])(self)
            else:
                self.behave(mode)

    def behave(self, mode):
        body = {"page": b"<!DOCTYPE html>Sign in", "wrong": self.body[::-1]}.get(mode, self.body)
        encoding = "gzip" if mode == "encoded" else None
        self.reply(200, body[:10], Content_Length=len(body), Content_Encoding=encoding)
        if mode == "stall":
            self.server.closing.wait(30)
        elif mode != "cut":
            time.sleep(0.3 if mode == "slow" else 0)
            self.wfile.write(body[10:])

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in headers.items():
            if value is not None:
                self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    @property
    def start(self):
        """The first byte that was asked for."""
        return int(self.headers.get("Range", "bytes=0-")[6:-1])

    def serve(self, body=None, *, start=None, cut=None, **headers):
        """Answer as a sound server does, ranges included, but stop after `cut` bytes."""
        body = self.body if body is None else body
        tag = f'"{zlib.crc32(body)}"'
        if start is None:
            start = self.start if self.headers.get("If-Range", tag) == tag else 0
        if start >= len(body):
            return self.reply(416)
        span = f"bytes {start}-{len(body) - 1}/{len(body)}" if start else None
        usual = {"ETag": tag, "Content_Length": len(body) - start, "Content_Range": span}
        self.reply(206 if start else 200, body[start:][:cut], **usual | headers)

    def flood(self, piece):
        """Send far more than socket buffers hold, and note it if the client takes it all."""
        block = piece * ((1 << 20) // len(piece))
        for _ in range(64):
            self.wfile.write(block)
        self.server.swallowed = True

    def drip(self, data):
        for at in range(len(data)):
            self.wfile.write(data[at : at + 1])
            if self.server.closing.wait(0.02):
                return

    def log_message(self, *arguments):
        pass


class Mirror(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.script, self.closing = {}, [], threading.Event()
        self.requests, self.headers, self.swallowed = [], [], False
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def url(self, *modes):
        return " ".join(f"http://127.0.0.1:{self.server_port}/{mode}/" for mode in modes)

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()
