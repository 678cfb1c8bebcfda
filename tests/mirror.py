"""A download mirror on loopback that can misbehave."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    """The first folder of a path chooses the behaviour, the rest the file."""

    def do_GET(self):
        mode, _, name = self.path[1:].partition("/")
        self.server.requests.append((mode, name, self.headers["User-Agent"]))
        body = self.server.files.get(name)
        if body is None or mode in ("404", "503"):
            self.send_error(503 if mode == "503" else 404)
            return
        body = {"page": b"<!DOCTYPE html>Sign in", "wrong": body[::-1]}.get(mode, body)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        if mode == "encoded":
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        self.wfile.write(body[:10])
        if mode == "stall":
            self.server.closing.wait(30)
        elif mode != "cut":
            time.sleep(0.3 if mode == "slow" else 0)
            self.wfile.write(body[10:])

    def log_message(self, *arguments):
        pass


class Mirror(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.requests, self.closing = {}, [], threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def url(self, *modes):
        return " ".join(f"http://127.0.0.1:{self.server_port}/{mode}/" for mode in modes)

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()
