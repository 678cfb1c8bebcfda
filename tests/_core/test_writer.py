"""Writer, and save into an open file."""

import gzip
import importlib
import io
import shutil
import subprocess
import tracemalloc
import zlib
from importlib.util import find_spec

import numpy as np
import pytest
from helpers import (
    CODES,
    UNPACK,
    assert_same,
    encode,
    file_size_limit,
    files_in,
    hard_values,
    needs_int64_default,
    pixels,
    posix_only,
    run_python,
)

import idxmap
from idxmap import IdxError, Writer
from idxmap._core.format import gzip_writer


@pytest.mark.parametrize("suffix", UNPACK)
@pytest.mark.parametrize("kind", CODES)
def test_rows_in_any_portions(tmp_path, kind, suffix):
    values, path = hard_values(kind), tmp_path / f"a{suffix}"
    with Writer(path) as out:
        for part in values[:0], values[:1], values[1:70].astype(f">{kind}"), [], values[70:]:
            out.append(part)
        assert not path.exists()
    assert UNPACK[suffix](path.read_bytes()) == encode(values)


@pytest.mark.parametrize("count", [0, 1, 1024, 3000])
def test_gzip_is_one_ordinary_member(tmp_path, count):
    values, path = pixels(count, 32, 32) // 64, tmp_path / "a.gz"
    with Writer(path) as out:
        for part in np.array_split(values, 7):
            out.append(part)
    inflater = zlib.decompressobj(31)
    assert inflater.decompress(path.read_bytes()) == encode(values)
    assert (inflater.eof, inflater.unused_data) == (True, b"")
    if shutil.which("gzip"):
        assert subprocess.check_output(["gzip", "-dc", path]) == encode(values)


@pytest.mark.parametrize("distinct_rows", [20, 6000])
def test_gzip_has_the_same_bytes_on_any_number_of_threads(tmp_path, monkeypatch, distinct_rows):
    values, results = np.resize(pixels(distinct_rows, 1000) // 16, (6000, 1000)), set()
    for cores in 1, 2, 64:
        monkeypatch.setattr(gzip_writer, "usable_cores", lambda cores=cores: cores)
        idxmap.save(tmp_path / "a.gz", values)
        results.add((tmp_path / "a.gz").read_bytes())
    (packed,) = results
    assert gzip.decompress(packed) == encode(values)
    # Where rows repeat, a block that did not know the one before would cost much.
    same_library = importlib.import_module("zlib_ng.zlib_ng") if find_spec("zlib_ng") else zlib
    assert len(packed) < 1.1 * len(same_library.compress(encode(values), 6))


@pytest.mark.parametrize(
    ("first", "later", "cause"),
    [
        (pixels(2, 3, 4), pixels(2, 4, 3), r"\(3, 4\).*\(4, 3\)"),
        (pixels(2, 3, 4), pixels(3, 4), r"append \[row\]"),
        (pixels(2), 5, "one number"),
        (pixels(2), ["5"], "real numbers"),
        pytest.param([1, 2], [256], "256.*uint8", marks=needs_int64_default),
        pytest.param([1, 2], [-1], "-1.*uint8", marks=needs_int64_default),
        ([1, 2], [0.5], "0.5"),
        (np.ones(2, "f4"), [0.1], "0.1.*float32"),
        (np.ones(2, "f4"), [2**24 + 1], "16777217"),
        (np.ones(2, "f4"), [1e300], "float32"),
        ([1, 2], np.ma.array([1], mask=True), "masked"),
        (pixels(2, 0), np.empty((2**32 - 2, 0), "u1"), r"2\*\*32"),
    ],
    ids=range(12),
)
def test_refused_rows_leave_the_writer_as_it_was(tmp_path, first, later, cause):
    with Writer(tmp_path / "a.idx") as out:
        out.append(first)
        with pytest.raises(IdxError, match=rf"a\.idx: .*{cause}"):
            out.append(later)
        out.append(first)
    assert np.array_equal(idxmap.load(tmp_path / "a.idx"), np.concatenate([first, first]))


def test_later_rows_of_another_type_are_taken_if_exact(tmp_path):
    with Writer(tmp_path / "a") as out:
        for rows in np.array([1], "f4"), [2], [0.5, np.nan], [True]:
            out.append(rows)
    assert_same(idxmap.load(tmp_path / "a"), np.array([1, 2, 0.5, np.nan, 1], "f4"))


@pytest.mark.parametrize("suffix", UNPACK)
@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(5, "not about this file")])
def test_an_error_leaves_the_old_file(write, tmp_path, suffix, error):
    path = write(b"before", f"a{suffix}")
    with pytest.raises(type(error)) as caught, Writer(path) as out:
        out.append(pixels(3000, 1000))
        raise error
    assert caught.value is error
    assert (files_in(tmp_path), path.read_bytes()) == ([path.name], b"before")
    with pytest.raises(IdxError, match="not written"):
        out.close()


def test_closing(tmp_path):
    with pytest.raises(IdxError, match="nothing was appended"), Writer(tmp_path / "a"):
        pass
    assert not files_in(tmp_path)
    with Writer(tmp_path / "a") as out:
        out.append([1])
        out.close()
    with pytest.raises(IdxError, match="closed"):
        out.append([2])
    assert idxmap.load(tmp_path / "a").tolist() == [1]


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_memory_is_bounded(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(gzip_writer, "usable_cores", lambda: 2)
    rows = np.zeros((100, 1000), "u1")
    tracemalloc.start()
    try:
        with Writer(tmp_path / f"a{suffix}") as out:
            for _ in range(600):
                out.append(rows)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
    assert idxmap.read_header(tmp_path / f"a{suffix}").shape == (60_000, 1000)


@posix_only
def test_into_a_pipe():
    code = "import idxmap\nwith idxmap.Writer('/dev/stdout') as w: w.append([65]); w.append([66])"
    assert run_python(code).encode() == encode(np.array([65, 66], "u1"))


@posix_only
@pytest.mark.parametrize("suffix", ["", ".gz", ".xz"])
def test_a_forked_child_that_ends_changes_nothing(tmp_path, suffix):
    code = """
        import os, sys, idxmap
        with idxmap.Writer(sys.argv[1]) as out:
            out.append([1, 2])
            if not os.fork():
                try:
                    out.append([9])
                except idxmap.IdxError as error:
                    print(error)
                sys.exit()
            os.wait()
            out.append([3])
    """
    assert "another process" in run_python(code, path := tmp_path / f"a{suffix}")
    assert idxmap.load(path).tolist() == [1, 2, 3]


class Hesitant(io.RawIOBase):
    """Takes five bytes at a time, and every other time none."""

    taken, calls = b"", 0

    def writable(self):
        return True

    def write(self, data):
        self.calls += 1
        if self.calls % 2:
            self.taken += data[:5]
            return len(data[:5])


def test_save_into_an_open_file(tmp_path):
    values = hard_values("i2")[:2]
    (buffer := io.BytesIO()).write(b"before")
    idxmap.save(buffer, values)
    assert buffer.getvalue() == b"before" + encode(values)
    with gzip.open(tmp_path / "a.gz", "wb") as file:
        idxmap.save(file, values)
    assert gzip.decompress((tmp_path / "a.gz").read_bytes()) == encode(values)
    idxmap.save(raw := Hesitant(), values)
    assert raw.taken == encode(values)


@pytest.mark.parametrize("mode", ["w", "rb"])
def test_save_into_a_file_of_the_wrong_mode(write, mode):
    with open(write(b""), mode) as file, pytest.raises(IdxError, match=r"data\.idx.*'wb'"):
        idxmap.save(file, [1])
    with pytest.raises(TypeError, match="path or an open binary file first"):
        idxmap.save(pixels(3), "a.idx")


@posix_only
def test_a_failed_write_cannot_be_closed_into_a_file(tmp_path):
    out = Writer(tmp_path / "a")
    with file_size_limit(1000), pytest.raises(OSError, match="too large"):
        out.append(pixels(100, 1000))
    with pytest.raises(IdxError, match="earlier error"):
        out.close()
    assert not files_in(tmp_path)


@pytest.mark.parametrize("suffix", UNPACK)
def test_an_unclosed_writer_keeps_its_rows_and_replaces_nothing(write, suffix):
    path = write(b"before", f"a{suffix}")
    for seed, ending in enumerate([".unfinished", ".2.unfinished"]):
        out = Writer(path)
        out.append(pixels(5, 3, seed=seed))
        with pytest.warns(idxmap.IdxWarning, match=f"never closed.*{ending}"):
            del out
        kept = path.with_name(path.name + ending)
        assert UNPACK[suffix](kept.read_bytes()) == encode(pixels(5, 3, seed=seed))
    assert path.read_bytes() == b"before"
    assert len(files_in(path.parent)) == 3


def test_a_writer_that_is_open_at_exit_keeps_its_rows(tmp_path):
    code = "import sys, idxmap; out = idxmap.Writer(sys.argv[1]); out.append([1, 2, 3])"
    run_python(code, tmp_path / "a.gz")
    assert files_in(tmp_path) == ["a.gz.unfinished"]
    assert idxmap.load(tmp_path / "a.gz.unfinished").tolist() == [1, 2, 3]
