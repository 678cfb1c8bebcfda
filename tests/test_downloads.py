"""Downloads from servers on loopback that fail, stall, lie or never stop."""

import errno
import gzip
import socket
import time
import traceback
from contextlib import closing
from email.utils import formatdate
from types import SimpleNamespace
from unittest import mock

import pytest
from helpers import assert_same, encode, files_in, gz, pixels, put, zipped
from mirror import Handler, Mirror

import idxmap
from idxmap._catalog.published import CATALOG
from idxmap._cli import main

IMAGES, LABELS = "train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
good = Handler.serve


def serve(*arguments, **options):
    return lambda h: h.serve(*arguments, **options)


def reply(*arguments, **headers):
    return lambda h: h.reply(*arguments, **headers)


def silence(h):
    h.server.closing.wait(30)


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The pauses between attempts, which are noted instead of made."""
    asked = []
    clock = SimpleNamespace(sleep=asked.append, monotonic=time.monotonic)
    monkeypatch.setattr("idxmap._catalog.download.time", clock)
    return asked


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("idxmap._catalog.download._TIMEOUT_SECONDS", 0.4)


@pytest.fixture
def unchecked(published_mnist):
    with mock.patch.dict(CATALOG["mnist"].checksums):  # Unlike monkeypatch, it restores the order.
        del CATALOG["mnist"].checksums[IMAGES]
        yield


@pytest.fixture
def second(published_mnist, mirror):
    """Another host with the same files."""
    with closing(Mirror()) as server:
        server.files = dict(mirror.files)
        yield server


@pytest.fixture
def fetch(published_mnist, mirror, tmp_path):
    """Download the training images from a server that answers with these functions in turn."""
    put(tmp_path / "mnist" / LABELS, published_mnist["train"][1])

    def fetch(*script, url=None):
        mirror.script = [*script]
        url = url or mirror.url("script")
        idxmap.open_dataset("mnist", root=tmp_path, download=True, mirror=url)
        assert (tmp_path / "mnist" / IMAGES).read_bytes() == mirror.files[IMAGES]
        assert files_in(tmp_path) == [IMAGES, LABELS]

    return fetch


@pytest.fixture
def refusal(fetch, tmp_path):
    """What the error says of the first address."""

    def refusal(*script, url=None):
        with pytest.raises(idxmap.DownloadError) as caught:
            fetch(*script, url=url)
        assert files_in(tmp_path) == [LABELS]
        return str(caught.value).splitlines()[1].partition(f"{IMAGES}: ")[2]

    return refusal


def ranges(server):
    """Where each request for the training images asked to start."""
    asked = zip(server.requests, server.headers, strict=True)
    spans = [headers["Range"] for (_, name, _), headers in asked if name == IMAGES]
    return [int(span[6:-1]) if span else 0 for span in spans]


# Trying again


@pytest.mark.parametrize(
    "hiccup",
    [
        *(reply(status) for status in (408, 429, 500, 502, 503, 504)),
        lambda h: None,
        lambda h: h.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Ty"),
        serve(cut=0),
    ],
)
def test_a_passing_failure_is_tried_again_after_a_pause(fetch, pauses, hiccup):
    fetch(hiccup, hiccup, good)
    assert pauses == [1, 2]


def test_attempts_run_out(refusal, pauses):
    assert refusal(reply(503)) == "HTTP 503 Service Unavailable, after 4 attempts"
    assert pauses == [1, 2, 4]


@pytest.mark.parametrize("status", [204, 302, 304, 401, 403, 404, 416])
def test_a_lasting_refusal_is_not_tried_again(refusal, pauses, status):
    assert refusal(reply(status), good).startswith(f"HTTP {status}")
    assert pauses == []


@pytest.mark.parametrize(
    ("value", "pause"), [(9, 9), (0, 1), (-5, 1), ("soon", 1), (formatdate(0, usegmt=True), 1)]
)
def test_retry_after_lengthens_the_pause(fetch, pauses, value, pause):
    fetch(reply(429, Retry_After=value), good)
    assert pauses == [pause]


@pytest.mark.parametrize("value", [61, 10**30, formatdate(2**32, usegmt=True)])
def test_a_long_retry_after_is_not_waited_for(refusal, pauses, value):
    assert "a wait of more than 60 seconds" in refusal(reply(503, Retry_After=value), good)
    assert pauses == []


def test_a_host_is_waited_for_only_if_it_has_answered(refusal, second, pauses):
    def vanish(h):
        second.shutdown()
        second.socket.close()
        h.serve(cut=100)

    second.script = [vanish]
    for expected in [1, 2, 4], []:
        pauses.clear()
        try:
            raise TimeoutError("the user's own, which is not the cause")
        except TimeoutError:
            assert "refused" in refusal(url=second.url("script"))
        assert pauses == expected


def test_a_full_disk_is_not_blamed_on_the_mirror(fetch, mirror, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("idxmap._io.atomic.sync", full)
    with pytest.raises(OSError, match="No space"):
        fetch(good)
    assert len(mirror.requests) == 1


# Resuming


def test_cuts_are_resumed_for_as_long_as_each_attempt_gains_ground(fetch, mirror, pauses):
    fetch(serve(cut=70))
    assert ranges(mirror) == [*range(0, len(mirror.files[IMAGES]), 70)]
    assert len(pauses) > 5 and {*pauses} == {1}


@pytest.mark.parametrize("answer", [serve(cut=1), serve(start=0, cut=100)])
def test_cuts_that_gain_no_ground_end(refusal, answer):
    assert refusal(answer).endswith("cut before the end of the file, after 4 attempts")


@pytest.mark.parametrize(
    "cut",
    [
        serve(cut=100, ETag=None),
        serve(cut=100, ETag='W/"weak"'),
        serve(cut=100, ETag=None, Content_Length=None),
        lambda h: h.wfile.write(CHUNKED + b"100\r\n" + h.body[:100]),
        lambda h: h.reply(206, h.body[:100], Content_Range=f"bytes 0-99/{len(h.body)}"),
    ],
    ids=["no tag", "weak tag", "no length", "chunked", "only a part"],
)
def test_what_came_survives_a_cut_and_an_error(fetch, mirror, cut):
    fetch(cut, reply(503, b"busy"), good)
    assert ranges(mirror) == [0, 100, 100]
    assert "If-Range" not in mirror.headers[-1]


def test_a_reply_without_a_length_is_resumed_again_and_again(fetch, mirror):
    fetch(serve(cut=100, Content_Length=None))
    assert ranges(mirror) == [*range(0, len(mirror.files[IMAGES]), 100)]


@pytest.mark.parametrize("start", [0, 40])
def test_a_server_may_send_more_than_the_range(fetch, mirror, start):
    fetch(serve(cut=100), serve(start=start))
    assert ranges(mirror) == [0, 100]


MISANSWERS = {
    "a later part": serve(start=150, cut=10),
    "no Content-Range": serve(Content_Range=None, cut=10),
    "another total": serve(Content_Range="bytes 100-8999/9000", cut=10),
    "another encoding": serve(Content_Encoding="gzip", cut=10),
    "the start, called the rest": lambda h: h.serve(h.body[:100] + h.body[:-100], start=100),
    "the rest, called the whole": lambda h: h.serve(h.body[100:], start=0),
    "416": reply(416),
    "400": reply(400),
}


@pytest.mark.parametrize("kind", MISANSWERS)
def test_a_misanswered_range_starts_the_file_again_and_a_second_ends_ranges(fetch, mirror, kind):
    fetch(*[serve(cut=100), MISANSWERS[kind]] * 2, serve(cut=200), good)
    assert ranges(mirror) == [0, 100, 0, 100, 0, 0]


def test_ground_is_gained_anew_after_starting_again(fetch, mirror):
    fetch(serve(cut=600), reply(416), serve(cut=100))
    assert ranges(mirror)[:5] == [0, 600, 0, 100, 200]


@pytest.mark.parametrize(("tag", "asked"), [({}, [0, 100]), ({"ETag": None}, [0, 100, 0])])
def test_a_file_that_changes_between_attempts(fetch, mirror, tag, asked):
    fetch(serve(mirror.files[IMAGES][::-1], cut=100, **tag), good)
    assert ranges(mirror) == asked


def test_nothing_is_left_of_a_longer_version(fetch):
    fetch(serve(bytes(5000), cut=4000), good)


def test_a_wrong_file_is_fetched_whole_only_once_more(refusal, mirror):
    wrong = mirror.files[IMAGES][::-1]
    assert refusal(serve(wrong, cut=100), serve(wrong)).startswith("wrong checksum")
    assert ranges(mirror) == [0, 100, 0]


def test_without_a_checksum_parts_are_never_joined(fetch, mirror, unchecked):
    fetch(serve(mirror.files[IMAGES][::-1], cut=100, ETag=None), reply(200), good)
    assert ranges(mirror) == [0, 0, 0]


# Replies without end


@pytest.mark.parametrize("status", [302, 404, 503])
@pytest.mark.parametrize("framing", [{}, {"Transfer_Encoding": "chunked"}])
def test_the_body_of_a_redirect_or_an_error_is_not_read(fetch, mirror, status, framing):
    def endless(h):
        h.reply(status, Location=f"/good/{IMAGES}", **framing)
        h.flood(b"1000\r\n" + bytes(0x1000) + b"\r\n")

    fetch(endless, url=mirror.url("script", "good"))
    assert not mirror.swallowed


def test_the_body_of_a_redirect_is_not_waited_for(fetch, impatient):
    fetch(lambda h: (h.reply(302, Location=f"/good/{IMAGES}"), silence(h)))


def test_a_loop_of_redirects(refusal, mirror):
    assert refusal(reply(302, Location=f"/script/{IMAGES}")) == "too many redirects"
    assert len(ranges(mirror)) == 11


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        (b"HTTP/1.1 200 OK\r\n", b"a: b\r\n"),
        (b"HTTP/1.1 200 OK\r\n", b"a"),
        (b"", b"HTTP/1.1 100 Continue\r\n\r\n"),
        (CHUNKED + b"0\r\n", b"trailer: b\r\n"),
        (CHUNKED, b"1;" + b"a" * 9000 + b"\r\na\r\n"),
    ],
    ids=["headers", "one header", "interim replies", "trailers", "chunk extensions"],
)
def test_headers_without_end(refusal, mirror, start, piece):
    assert "headers without end" in refusal(lambda h: (h.wfile.write(start), h.flood(piece)))
    assert not mirror.swallowed


@pytest.mark.parametrize(
    "answer",
    [
        lambda h: (h.reply(200), h.flood(b"a")),
        reply(200, Content_Length=100_001),
        serve(gz(bytes(100_001)), Content_Encoding="gzip"),
    ],
    ids=["sent", "announced", "unpacked"],
)
def test_a_file_beyond_the_limit(refusal, mirror, monkeypatch, answer):
    monkeypatch.setattr("idxmap._catalog.download._MAX_BYTES", 100_000)
    assert refusal(answer) == "its file has more than 100,000 bytes"
    assert not mirror.swallowed


# Timeouts

STALLS = {
    "silence": (silence, "nothing came"),
    "silence in the body": (lambda h: (h.serve(cut=100), silence(h)), "nothing came"),
    "dripping headers": (lambda h: h.drip(b"HTTP/1.1 200 OK\r\n" + b"a" * 200), "under 65,536"),
    "dripping body": (lambda h: (h.serve(cut=0), h.drip(h.body[:200])), "under 65,536"),
    "dripping framing": (lambda h: (h.wfile.write(CHUNKED), h.drip(b"0" * 200)), "under 65,536"),
}


@pytest.mark.parametrize("kind", STALLS)
def test_a_host_that_stalls_or_drips_is_asked_once(refusal, mirror, impatient, kind):
    answer, cause = STALLS[kind]
    assert refusal(answer).startswith(f"timed out: {cause}")
    assert len(mirror.requests) == 1


def test_a_slow_but_steady_download_outlasts_the_timeout(fetch, impatient, monkeypatch):
    monkeypatch.setattr("idxmap._catalog.http_client._LEAST_BYTES", 2)
    fetch(lambda h: (h.serve(cut=0), h.drip(h.body[:40]), h.wfile.write(h.body[40:])))


def test_a_large_file_is_not_taken_for_endless_headers(fetch, publish):
    publish("mnist", {IMAGES: gz(encode(pixels(20, 400, 400)))})
    fetch(good)


@pytest.mark.parametrize(
    "call",
    [
        lambda urls: idxmap.load_splits("mnist", download=True, mirror=urls),
        lambda urls: main(["download", "mnist", "--mirror", urls]),
    ],
    ids=["load_splits", "command"],
)
def test_a_host_that_timed_out_is_not_asked_for_the_other_files(mirror, second, impatient, call):
    mirror.script = [silence]
    call(f"{mirror.url('script')} {second.url('good')}")
    assert (len(mirror.requests), len(second.requests)) == (1, 4)


def test_a_timeout_after_a_redirect_counts_against_the_target(refusal, mirror, second, impatient):
    second.script = [silence]
    away = reply(302, Location=second.url("script") + IMAGES)
    reason = refusal(away, url=mirror.url("script", "script"))
    assert reason.endswith(f"seconds (redirected to 127.0.0.1:{second.server_port})")
    assert (len(ranges(mirror)), len(second.requests)) == (2, 1)


def test_trying_again_after_an_error_asks_every_host(mirror, second, impatient):
    mirror.script = [silence, good]
    del second.files[LABELS]
    urls = f"{mirror.url('script')} {second.url('good')}"
    with pytest.raises(idxmap.DownloadError, match="not asked, since the host has just timed out"):
        idxmap.open_dataset("mnist", download=True, mirror=urls)
    assert len(mirror.requests) == 1
    assert len(idxmap.open_dataset("mnist", download=True, mirror=urls)) == 20


@pytest.mark.parametrize("change", ["time", "mirrors", "root"])
def test_a_separate_call_asks_every_host(mirror, second, impatient, monkeypatch, tmp_path, change):
    mirror.script = [silence, good]
    options = {"download": True, "mirror": f"{mirror.url('script')} {second.url('good')}"}
    idxmap.open_dataset("mnist", **options)
    if change == "time":
        monkeypatch.setattr("idxmap._catalog.download._SAME_CALL_SECONDS", 0)
    elif change == "mirrors":
        options["mirror"] = mirror.url("script")
    else:
        options["root"] = tmp_path
    idxmap.open_dataset("mnist", "test", **options)
    assert len(mirror.requests) == 3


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
@pytest.mark.parametrize("checksum", [True, False])
def test_gzip_as_a_label_or_as_a_layer(fetch, mirror, request, answer, checksum):
    if not checksum:
        request.getfixturevalue("unchecked")
    fetch(lambda h: answer(h, cut=100), answer)
    assert ranges(mirror) == [0, 100 * checksum]


def test_a_layer_that_was_cut_unseen(fetch, publish, mirror):
    publish("mnist", {IMAGES: gz(encode(pixels(20, 100, 100)))})
    fetch(lambda h: second_layer(h, cut=150_000, Content_Length=None), second_layer)
    assert ranges(mirror) == [0, 0]


@pytest.mark.parametrize("layer", [bytes, gz])
def test_an_archive_said_to_be_gzip(publish, mirror, layer):
    images = pixels(3, 4, 4)
    members = {IMAGES: images, LABELS: pixels(3) % 10}
    archive = zipped({f"gzip/emnist-digits-{k}": gz(encode(v)) for k, v in members.items()})
    publish("emnist-digits", {"gzip.zip": archive})
    mirror.script = [serve(layer(archive), Content_Encoding="gzip")]
    opened = idxmap.open_dataset("emnist-digits", download=True, mirror=mirror.url("script"))
    assert_same(opened.images, images.swapaxes(1, 2))


def test_a_server_that_unpacks_regardless(refusal):
    assert refusal(lambda h: h.serve(gzip.decompress(h.body))).startswith("it sent unpacked data")


def test_a_packed_web_page_is_refused_even_without_a_checksum(refusal, unchecked):
    assert refusal(serve(gz(b"\n<html>"), Content_Encoding="gzip")) == "it sent a web page"


# Credentials


def test_a_password_is_sent_to_its_own_host_only(fetch, mirror, second):
    away = reply(302, Location=second.url("good") + IMAGES)
    fetch(away, url=mirror.url("script").replace("//", "//user:hunter2@"))
    assert mirror.headers[0]["Authorization"]
    assert "Authorization" not in second.headers[0]


@pytest.mark.parametrize(
    "form",
    [
        "http://user:hunter2@HOST/404",
        "http://hunter2@HOST/503",
        "http://user:hunter2@hunter2@HOST/404",
        "http://user:hunter2/hunter2@HOST/",
        "http://user:hunter2?hunter2@HOST/",
        "http://user:hunter2@HOST:port/",
        "user:hunter2@HOST/",
        "ftp://user:hunter2@HOST/",
        "http://HOST/404/?token=hunter2",
        "http://HOST/404/?user=a@b&token=hunter2",
        "http://HOST/script",
    ],
)
def test_messages_hold_no_credentials(fetch, mirror, form):
    host = f"127.0.0.1:{mirror.server_port}"
    away = reply(302, Location=f"ftp://user:hunter2@{host}/?signature=hunter2")
    with pytest.raises(idxmap.DownloadError) as caught:
        fetch(away, url=form.replace("HOST", host))
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_a_failing_proxy_is_named_without_its_password(refusal, impatient, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for name in "no_proxy", "NO_PROXY":
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", f"http://user:hunter2@127.0.0.1:{deaf.getsockname()[1]}")
        reason = refusal(good)
    assert "at the proxy" in reason and "hunter2" not in reason
