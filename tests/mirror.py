"""A download mirror on loopback that can misbehave, and the fixtures that use it."""

import hashlib
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from helpers import put_pair

from idxmap._open.catalog.published import CATALOG


def range_start(headers):
    """The first byte that a request asks for."""
    return int(headers.get("Range", "bytes=0-")[6:-1])


class Handler(BaseHTTPRequestHandler):
    """The first folder of a path chooses the behaviour, the rest the file.

    Under "script", the server's `script` answers: each function once, and the last for ever.
    """

    def do_GET(self):
        mode, _, self.name = self.path[1:].partition("?")[0].partition("/")
        self.server.requests.append((mode, self.name, self.headers["User-Agent"]))
        self.server.paths.append(self.path)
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
        if mode == "page":
            self.serve(b"<!DOCTYPE html>Sign in")
        elif mode == "wrong":
            self.serve(self.body[::-1])
        elif mode == "cut":
            self.serve(cut=10)
        else:
            self.serve()

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in headers.items():
            if value is not None:
                self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def serve(self, body=None, *, start=None, cut=None, **headers):
        """Answer as a sound server does, ranges included, but stop after `cut` bytes."""
        if body is None:
            body = self.body
        if start is None:
            start = range_start(self.headers)
        if start >= len(body):
            return self.reply(416)
        span = f"bytes {start}-{len(body) - 1}/{len(body)}" if start else None
        usual = {"Content_Length": len(body) - start, "Content_Range": span}
        self.reply(206 if start else 200, body[start:][:cut], **usual | headers)

    def flood(self, piece, megabytes=64):
        """Send far more than socket buffers hold, and note it if the client takes it all."""
        block = piece * ((1 << 20) // len(piece))
        for _ in range(megabytes):
            self.wfile.write(block)
        self.server.swallowed = True

    def log_message(self, *arguments):
        pass


class Mirror(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files = {}
        self.script = []
        self.requests = []
        self.paths = []
        self.headers = []
        self.swallowed = False
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def url(self, *modes):
        return " ".join(f"http://127.0.0.1:{self.server_port}/{mode}/" for mode in modes)

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


@pytest.fixture
def pauses(monkeypatch):
    """The pauses between attempts, which are noted instead of made."""
    noted = []
    clock = SimpleNamespace(sleep=noted.append, time=time.time)
    monkeypatch.setattr("urllib3.util.retry.time", clock)
    return noted


@pytest.fixture
def mirror(monkeypatch, pauses):
    with closing(Mirror()) as server:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("IDXMAP_MIRROR", server.url("good"))
        yield server


@pytest.fixture
def publish(mirror, monkeypatch):
    """Serve small files in place of a dataset's. Only here do tests reach into the catalog."""

    def publish(name, files):
        mirror.files.update(files)
        known = CATALOG[name].files
        for file, content in files.items():
            digest = hashlib.sha256(content).hexdigest()
            monkeypatch.setitem(known, file, known[file]._replace(sha256=digest))

    return publish


@pytest.fixture
def published_mnist(publish, tmp_path_factory):
    """The images and labels of each split of a stand-in for MNIST on the mirror."""
    folder = tmp_path_factory.mktemp("published")
    train = put_pair(folder, count=20, suffix=".gz")
    test = put_pair(folder, "t10k", seed=1, suffix=".gz")
    publish("mnist", {path.name: path.read_bytes() for path in folder.iterdir()})
    return {"train": train, "test": test}
