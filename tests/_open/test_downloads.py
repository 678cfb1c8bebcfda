"""Downloads from servers on loopback that fail, stall, lie or never stop."""

import base64
import errno
import gzip
import hashlib
import os
import shutil
import socket
import ssl
import subprocess
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from email.utils import formatdate

import pytest
from helpers import assert_same, encode, files_in, gz, pixels, put, start_python, zipped
from mirror import Handler, Mirror, range_start

import idxmap

IMAGES = "train-images-idx3-ubyte.gz"
LABELS = "train-labels-idx1-ubyte.gz"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
good = Handler.serve


def serve(*arguments, **options):
    return lambda h: h.serve(*arguments, **options)


def reply(*arguments, **headers):
    return lambda h: h.reply(*arguments, **headers)


def silence(h):
    h.server.closing.wait(30)


def ranges(server):
    """Where each request asked to start."""
    return [range_start(headers) for headers in server.headers]


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


@pytest.fixture
def impatient(monkeypatch):
    """Shorten every timeout that is set on a socket."""
    set_timeout = socket.socket.settimeout
    monkeypatch.setattr(
        socket.socket, "settimeout", lambda self, seconds: set_timeout(self, seconds and 0.5)
    )


@pytest.fixture
def second(published_mnist, mirror):
    """Another host with the same files."""
    with closing(Mirror()) as server:
        server.files = dict(mirror.files)
        yield server


@pytest.fixture
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return unused.getsockname()[1]


@pytest.fixture
def fetch(published_mnist, mirror, tmp_path):
    """Download the training images from a server that answers with these functions in turn."""
    put(tmp_path / "mnist" / LABELS, published_mnist["train"][1])

    def fetch(*script, url=None, **options):
        mirror.script = [*script]
        url = url or mirror.url("script")
        idxmap.open_dataset("mnist", root=tmp_path, download=True, mirror=url, **options)
        assert (tmp_path / "mnist" / IMAGES).read_bytes() == mirror.files[IMAGES]
        assert files_in(tmp_path) == [IMAGES, LABELS]

    return fetch


@pytest.fixture
def refusal(fetch, tmp_path):
    """The error's line about the first address."""

    def refusal(*script, url=None):
        with pytest.raises(idxmap.DownloadError) as caught:
            fetch(*script, url=url)
        assert files_in(tmp_path) == [LABELS]
        return str(caught.value).splitlines()[1]

    return refusal


@pytest.fixture
def fetch_own(published_mnist, mirror, tmp_path):
    """Download through a stand-in with resources of its own, which may lack a checksum."""
    stand_ins = pytest.importorskip("idxmap.torch")

    def fetch_own(*script, url=None, checked=False):
        class Own(stand_ins.MNIST):
            mirrors = [url or mirror.url("script")]
            resources = [
                (name, hashlib.md5(content).hexdigest() if checked else None)
                for name, content in mirror.files.items()
            ]

        mirror.script = [*script]
        assert_same(Own(tmp_path, download=True).data.numpy(), published_mnist["train"][0])
        assert (tmp_path / "Own/raw" / IMAGES).read_bytes() == mirror.files[IMAGES]

    return fetch_own


# One mirror after another

FAILURES = {
    "missing": (reply(404), "HTTP 404"),
    "forbidden": (reply(403), "HTTP 403"),
    "busy": (reply(503), "HTTP 503"),
    "busy for an hour": (reply(503, Retry_After=3600), "Retry-After"),
    "busy for years": (reply(503, Retry_After=formatdate(2**32, usegmt=True)), "Retry-After"),
    "Retry-After in words": (reply(429, Retry_After="soon"), "HTTP 429"),
    "Retry-After of 5,000 digits": (reply(429, Retry_After="9" * 5000), "HTTP 429"),
    "redirect to nowhere": (reply(302), "HTTP 302"),
    "redirect to a malformed address": (reply(302, Location="http://[/"), "not a valid"),
    "redirect that is not UTF-8": (reply(302, Location="/\xff"), "not a valid"),
    "redirects in a loop": (reply(302, Location=f"/script/{IMAGES}"), "too many redirects"),
    "not HTTP": (lambda h: h.wfile.write(b"hello\r\n"), "not valid HTTP"),
    "headers without end": (lambda h: (h.send_response(200), h.flood(b"a")), "not valid HTTP"),
    "two lengths": (reply(200, Content_Length="1, 2"), "not valid HTTP"),
    "a part that was not asked for": (serve(start=10), "HTTP 206"),
    "nothing": (reply(200), "sent nothing"),
    "cut": (serve(cut=10), "cut before the end"),
    "silence": (silence, "timed out"),
    "a web page": (serve(b"<!DOCTYPE html>Sign in"), "web page"),
    "other bytes": (serve(gz(b"other")), "wrong checksum"),
    "unpacked": (lambda h: h.serve(gzip.decompress(h.body)), "not gzip"),
    "damaged encoding": (lambda h: h.serve(gz(h.body)[:-9], Content_Encoding="gzip"), "damaged"),
    "too large": (reply(200, Content_Length=2**31), "more than 1,073,741,824 bytes"),
}


@pytest.mark.parametrize("kind", FAILURES)
def test_a_failure_is_named_and_leads_to_the_next_mirror(fetch, refusal, mirror, request, kind):
    answer, reason = FAILURES[kind]
    if answer is silence:
        request.getfixturevalue("impatient")
    assert reason in refusal(answer)
    fetch(answer, url=mirror.url("script", "good"))


def test_the_error_lists_every_address(fetch, mirror, closed_port, tmp_path):
    reasons = {
        "http://[/": "not a valid",
        "http://127.0.0.1:port/": "not a valid",
        "unusable:/": "not a valid",
        f"http://127.0.0.1:{closed_port}/": "refused",
        mirror.url("404"): "HTTP 404",
        mirror.url("wrong"): "wrong checksum",
    }
    with pytest.raises(idxmap.DownloadError) as caught:
        fetch(url=" ".join(reasons))
    lines = str(caught.value).splitlines()
    for address, reason in reasons.items():
        assert any(address + IMAGES in line and reason in line for line in lines)
    assert str(tmp_path / "mnist") in lines[-1]
    fetch(url=" ".join([*reasons, mirror.url("good")]))


def test_a_failure_of_tls(fetch, refusal, mirror, second):
    class WithoutTls(Handler):
        def handle(self):
            self.request.recv(1 << 16)
            self.wfile.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    second.RequestHandlerClass = WithoutTls
    address = second.url("good").replace("http:", "https:")
    assert "SSL" in refusal(url=address)
    fetch(url=f"{address} {mirror.url('good')}")


@pytest.mark.skipif(os.name != "posix" or not shutil.which("openssl"), reason="needs openssl")
def test_a_certificate_of_ones_own(fetch, refusal, second, tmp_path_factory, monkeypatch):
    both = tmp_path_factory.mktemp("certificate") / "both.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=own"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "-"]
    both.write_bytes(subprocess.check_output([*request.split(), *options]))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(both)

    class WithTls(Handler):
        def setup(self):
            self.request = context.wrap_socket(self.request, server_side=True)
            super().setup()

    second.RequestHandlerClass = WithTls
    address = second.url("good").replace("http:", "https:")
    assert "REQUESTS_CA_BUNDLE" in refusal(url=address)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(both))
    fetch(url=address)


def test_a_full_disk_is_not_blamed_on_the_mirror(fetch, mirror, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    with pytest.raises(OSError, match="No space"):
        fetch(good)
    assert len(mirror.requests) == 1


# Trying again


@pytest.mark.parametrize(
    "hiccup", [*map(reply, (408, 429, 500, 502, 503, 504)), lambda h: None, serve(cut=0)]
)
def test_a_passing_failure_is_tried_again(fetch, mirror, hiccup):
    fetch(hiccup, hiccup, good)
    assert len(mirror.requests) == 3


def test_the_pauses_grow_until_the_attempts_run_out(refusal, pauses):
    refusal(reply(503))
    assert pauses == sorted(set(pauses))
    assert 2 < sum(pauses) < 30


@pytest.mark.parametrize("answer", [reply(404), reply(503, Retry_After=61), serve(b"other")])
def test_a_lasting_failure_is_not_tried_again(refusal, mirror, answer):
    refusal(answer, good)
    assert mirror.paths.count(f"/script/{IMAGES}") == 1


def test_retry_after_is_waited_for(fetch, pauses):
    fetch(reply(429, Retry_After=9), good)
    assert pauses == [9]


def test_a_host_is_waited_for_only_if_it_has_sent_data(refusal, second, pauses):
    def vanish(h):
        second.shutdown()
        second.socket.close()
        h.serve(cut=100)

    second.script = [vanish]
    assert "refused" in refusal(url=second.url("script"))
    assert pauses
    pauses.clear()
    assert "refused" in refusal(url=second.url("script"))
    assert not pauses


# Resuming


def test_each_attempt_asks_for_the_rest(fetch, mirror):
    fetch(serve(cut=200))
    assert ranges(mirror) == [*range(0, len(mirror.files[IMAGES]), 200)]


@pytest.mark.parametrize(
    "cut",
    [
        serve(cut=100),
        lambda h: h.wfile.write(CHUNKED + b"100\r\n" + h.body[:100]),
        lambda h: (h.serve(cut=100), silence(h)),
    ],
    ids=["closed", "chunked", "stalled"],
)
def test_what_came_survives_a_cut_and_an_error(fetch, mirror, impatient, cut):
    fetch(cut, reply(503, b"busy"), good)
    assert ranges(mirror) == [0, 100, 100]


def test_a_server_may_ignore_the_range(fetch, mirror):
    fetch(serve(bytes(5000), cut=4000), serve(start=0))
    assert ranges(mirror) == [0, 4000]


@pytest.mark.parametrize(
    "answer", [serve(start=40), serve(start=150), serve(bytes(500)), reply(416), reply(400)]
)
def test_after_a_bad_answer_to_a_range_the_whole_file_is_asked_for(fetch, mirror, answer):
    fetch(serve(cut=100), answer, serve(cut=200), good)
    assert ranges(mirror) == [0, 100, 0, 0]


def test_a_wrong_file_is_fetched_whole_only_once_more(refusal, mirror):
    wrong = mirror.files[IMAGES][::-1]
    assert "wrong checksum" in refusal(serve(wrong, cut=100), serve(wrong))
    assert mirror.paths.count(f"/script/{IMAGES}") == 3


def test_without_a_checksum_parts_are_never_joined(fetch_own, mirror):
    fetch_own(serve(mirror.files[IMAGES][::-1], cut=100), good)
    assert set(ranges(mirror)) == {0}


# Replies without end


@pytest.mark.parametrize("status", [302, 404, 503])
@pytest.mark.parametrize("framing", [{}, {"Transfer_Encoding": "chunked"}])
def test_the_body_of_a_redirect_or_an_error_is_not_read(fetch, mirror, status, framing):
    def endless(h):
        h.reply(status, Location=f"/good/{IMAGES}", **framing)
        h.flood(b"1000\r\n" + bytes(0x1000) + b"\r\n")

    fetch(endless, url=mirror.url("script", "good"))
    assert not mirror.swallowed


def test_a_body_without_end(refusal, mirror):
    line = refusal(lambda h: (h.reply(200), h.flood(b"a", megabytes=1100)))
    assert "more than 1,073,741,824 bytes" in line
    assert not mirror.swallowed


# Content-Encoding


def cloud_storage(h, **options):
    """Serve an object labelled gzip: as stored if the client accepts that, else unpacked."""
    if "gzip" in h.headers.get("Accept-Encoding", ""):
        h.serve(Content_Encoding="gzip", **options)
    else:
        h.reply(200, gzip.decompress(h.body))


def second_layer(h, **options):
    h.serve(gz(h.body), Content_Encoding="gzip", **options)


@pytest.mark.parametrize("answer", [cloud_storage, second_layer])
def test_gzip_as_a_label_or_as_a_layer(fetch, fetch_own, mirror, answer):
    fetch(lambda h: answer(h, cut=100), answer)
    assert ranges(mirror) == [0, 100]
    fetch_own(answer)


@pytest.mark.parametrize("layer", [bytes, gz])
def test_an_archive_said_to_be_gzip(publish, mirror, layer):
    images = pixels(3, 4, 4)
    members = {IMAGES: images, LABELS: pixels(3) % 10}
    archive = zipped({f"gzip/emnist-digits-{k}": gz(encode(v)) for k, v in members.items()})
    publish("emnist-digits", {"gzip.zip": archive})
    mirror.script = [serve(layer(archive), Content_Encoding="gzip")]
    opened = idxmap.open_dataset("emnist-digits", download=True, mirror=mirror.url("script"))
    assert_same(opened.images, images.swapaxes(1, 2))


def test_a_packed_web_page_is_refused_even_without_a_checksum(fetch_own):
    with pytest.raises(idxmap.DownloadError, match="web page"):
        fetch_own(serve(gz(b"\n<html>"), Content_Encoding="gzip"))


# Logins and queries


@pytest.fixture
def netrc(tmp_path_factory, monkeypatch):
    path = put(tmp_path_factory.mktemp("home") / "netrc", b"default login net password rc\n")
    monkeypatch.setenv("NETRC", str(path))


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("user:word@", "user:word"),
        ("me%40home:a%2Fb%3A%E2%82%AC@", "me@home:a/b:€"),
        ("token@", "token:"),
        ("", "net:rc"),
    ],
)
def test_the_login_in_the_address_beats_netrc(fetch, mirror, netrc, written, meant):
    same_host = reply(302, Location=mirror.url("good") + IMAGES)
    fetch(same_host, url=mirror.url("script").replace("//", f"//{written}"))
    assert [headers["Authorization"] for headers in mirror.headers] == [basic(meant)] * 2


def test_a_login_is_not_sent_on_to_another_host(fetch, mirror, second, monkeypatch):
    monkeypatch.setenv("NETRC", os.devnull)
    away = reply(302, Location=second.url("good") + IMAGES)
    fetch(away, url=mirror.url("script").replace("//", "//user:hunter2@"))
    assert mirror.headers[0]["Authorization"] == basic("user:hunter2")
    assert "Authorization" not in second.headers[0]


@pytest.mark.parametrize("slash", ["/", ""])
def test_the_file_name_goes_before_the_query(fetch, mirror, slash):
    fetch(good, url=f"{mirror.url('script').rstrip('/')}{slash}?key=a/b&c=d/")
    assert mirror.paths == [f"/script/{IMAGES}?key=a/b&c=d/"]


def test_a_stand_ins_mirror_may_have_a_query(fetch_own, mirror):
    fetch_own(good, url=mirror.url("script") + "?key=a/b", checked=True)
    assert mirror.paths[0] == f"/script/{IMAGES}?key=a/b"


@pytest.mark.parametrize(
    "form",
    [
        "http://user:hunter2@HOST/404",
        "http://hunter2@HOST/503",
        "http://user:hunter2@hunter2@HOST/404",
        "http://user:hunter2/hunter2@HOST/",
        "http://user:hunter2?hunter2@HOST/",
        "http://user:hunter2#hunter2@HOST/",
        "http://user:[hunter2]@HOST/404",
        "http://user:hunter2@HOST:port/",
        "user:hunter2@HOST/",
        "ftp://user:hunter2@HOST/",
        "http://HOST/404/?token=hunter2",
        "http://HOST/cut/?token=hunter2",
        "http://HOST/404/?user=a@b&token=hunter2",
        "http://user:hunter2@CLOSED/?token=hunter2",
        "http://HOST/script",
    ],
)
def test_messages_hold_no_login_and_no_query(fetch, mirror, closed_port, form):
    host = f"127.0.0.1:{mirror.server_port}"
    url = form.replace("HOST", host).replace("CLOSED", f"127.0.0.1:{closed_port}")
    away = reply(302, Location=f"ftp://user:hunter2@{host}/?signature=hunter2")
    with pytest.raises(idxmap.DownloadError) as caught:
        fetch(away, url=url)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None


def test_a_failing_proxy_is_named_without_its_password(refusal, closed_port, monkeypatch):
    for name in "no_proxy", "NO_PROXY":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"http://user:hunter2@127.0.0.1:{closed_port}")
    line = refusal(good)
    assert "proxy" in line
    assert "hunter2" not in line


# The folder


def test_progress_is_shown(fetch, capsys):
    fetch(good, progress=True, cache=False)
    assert f"{IMAGES}: 100%" in capsys.readouterr().err


def test_racing_callers_download_once(published_mnist, mirror, tmp_path):
    together = threading.Barrier(4)

    def open_mnist(_):
        together.wait()
        return idxmap.open_dataset("mnist", root=tmp_path, download=True)

    with ThreadPoolExecutor(4) as pool:
        for dataset in pool.map(open_mnist, range(4)):
            assert_same(dataset.images, published_mnist["train"][0])
    assert [name for _, name, _ in mirror.requests] == files_in(tmp_path) == [IMAGES, LABELS]


def test_a_killed_download_leaves_nothing_behind(fetch, mirror, tmp_path):
    under_way = threading.Event()
    mirror.script = [lambda h: (h.serve(cut=100), under_way.set(), silence(h))]
    code = """
        import sys, idxmap
        idxmap.open_dataset("mnist", root=sys.argv[1], download=True, mirror=sys.argv[2])
    """
    with start_python(code, tmp_path, mirror.url("script")) as process:
        started = under_way.wait(60)
        process.kill()
    assert started
    fetch(good)


def test_a_download_spares_the_file_of_an_open_writer(published_mnist, tmp_path):
    (tmp_path / "mnist").mkdir()
    with idxmap.Writer(tmp_path / "mnist/mine.idx") as writer:
        writer.append(pixels(3, 2, 2))
        idxmap.open_dataset("mnist", root=tmp_path, download=True)
    assert_same(idxmap.load(tmp_path / "mnist/mine.idx", dtype="native"), pixels(3, 2, 2))
