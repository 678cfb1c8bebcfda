"""What load returns for sound files."""

import gzip
import io
import itertools
import mmap
import os
import pickle

import numpy as np
import pytest
from helpers import (
    CODES,
    FASHION,
    WRAPPERS,
    assert_same,
    encode,
    files_in,
    gz,
    hard_values,
    header,
    linux_only,
    needs_fashion,
    pixels,
    posix_only,
    read_fashion,
    run_python,
)

import idxmap

IMAGES = pixels(7, 6, 5)
NAMES = ["a.idx", "a.idx.gz"]


@pytest.mark.parametrize("kind", CODES)
def test_uncompressed_file_is_mapped_in_place(write, cache_dir, kind):
    values = hard_values(kind)
    path = write(values)
    array = idxmap.load(path)
    twin = np.memmap(path, ">" + kind, "r", 12, values.shape)
    assert type(array) is np.memmap
    assert (array.dtype, array.offset, array.mode) == (twin.dtype, 12, "c")
    assert os.path.samefile(array.filename, path)
    assert vars(array).keys() == vars(twin).keys()
    assert type(array[1:]) is np.memmap
    assert_same(array, values)
    assert_same(pickle.loads(pickle.dumps(array)), values)
    assert not cache_dir.exists()


@pytest.mark.parametrize("kind", CODES)
def test_gzip_becomes_an_entry_that_numpy_opens(write, cache_dir, kind, kernel):
    values = hard_values(kind)
    path = write(values, "a.gz")
    expected = values.astype("<" + (kind if kind in ("i4", "f8") else "f4"))
    for array in idxmap.load(path), idxmap.load(path):
        assert type(array) is np.memmap
        assert array.dtype == expected.dtype
        assert_same(array, expected)
    (entry,) = cache_dir.glob("*.npy")
    assert os.path.samefile(array.filename, entry)
    assert_same(np.load(entry), expected)
    assert_same(np.load(entry, mmap_mode="r"), expected)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,) * 32, (2, 3, 4, 5)])
def test_any_rank_and_empty_arrays(write, name, shape):
    path = write(values := pixels(*shape), name)
    for options in {}, {"mmap": False}, {"cache": False}, {"dtype": "f8"}:
        array = idxmap.load(path, **options)
        assert array.shape == shape
        assert array.tolist() == values.tolist()


def test_highest_rank_is_numpys(write):
    rank = 32 if np.__version__.startswith("1.") else 64
    assert idxmap.load(write(gz(header(8, *[1] * rank) + b"\7"))).shape == (1,) * rank
    with pytest.raises(idxmap.LimitError, match=f"{rank + 1} dimensions"):
        idxmap.load(write(header(8, *[1] * (rank + 1)) + b"\7"))


@pytest.mark.parametrize("name", NAMES)
def test_nothing_returned_can_alter_a_file(write, name):
    path = write(IMAGES.astype("i2"), name)
    mapped = idxmap.load(path, "r")
    with pytest.raises(ValueError, match="read-only"):
        mapped[0] = 1
    with pytest.raises(ValueError, match="WRITEABLE"):
        mapped.flags.writeable = True
    private, plain = idxmap.load(path, "c"), idxmap.load(path, False)
    assert type(plain) is np.ndarray
    assert plain.dtype.isnative
    assert_same(plain, mapped)
    private[:] = plain[:] = 9
    private.flush()
    assert idxmap.load(path).tolist() == IMAGES.tolist()
    with pytest.raises(ValueError, match="mmap must be"):
        idxmap.load(path, "r+")


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kind", CODES)
def test_dtype(write, name, kind, kernel):
    values = (pixels(3, 700) // 2).astype(kind)
    path = write(values, name)
    for dtype in "f2", "<f4", ">f4", "f8", "u1", "i2", ">i2", "u4", "i8":
        array = idxmap.load(path, dtype=dtype)
        assert array.dtype == dtype
        assert array.tolist() == values.tolist()
    assert idxmap.load(path, dtype="native").dtype == values.dtype
    wide = kind in ("i4", "f8")
    assert idxmap.load(path).dtype.str[1:] == (kind if name == "a.idx" or wide else "f4")


def test_matching_bytes_are_not_copied_and_equal_requests_share_an_entry(write, cache_dir):
    idxmap.load(write(IMAGES), dtype="native")
    idxmap.load(write(IMAGES.astype("i4")), dtype=">i4")
    assert not cache_dir.exists()
    path = write(IMAGES, "a.gz")
    assert idxmap.load(path).filename == idxmap.load(path, dtype=np.float32).filename


@pytest.mark.parametrize(
    ("value", "kind", "dtype"),
    [
        (200, "u1", "i1"),
        (-1, "i1", "u8"),
        (256, "i4", "u1"),
        (2, "u1", "bool"),
        (0.5, "f4", "i8"),
        (np.nan, "f8", "i4"),
        (np.inf, "f4", "u1"),
        (2.0**31, "f4", "i4"),
        (2.0**63, "f8", "i8"),
    ],
)
def test_integer_dtype_never_changes_a_value(write, cache_dir, value, kind, dtype):
    path = write(np.array([0, 1, value], kind))
    with pytest.raises(idxmap.IdxError, match=r"data\.idx.*cannot be held exactly"):
        idxmap.load(path, dtype=dtype)
    assert files_in(cache_dir) == []


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("count", [1, 7, 8, 9, 256, 1031])
def test_normalize_is_exact_division(write, name, count, kernel):
    values = np.arange(count).astype("u1")
    path = write(values, name)
    assert_same(idxmap.load(path, normalize=True), values / np.float32(255))
    assert_same(idxmap.load(path, normalize=True, dtype=">f4"), values / np.float32(255))
    assert_same(idxmap.load(path, normalize=True, dtype="f8"), values / 255)
    assert idxmap.load(path, dtype="f4").tolist() == values.tolist()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("kind", "dtype"), [("i2", None), ("u1", "u1"), ("u1", "native")])
def test_normalize_is_refused_where_it_means_nothing(write, name, kind, dtype):
    path = write(IMAGES.astype(kind), name)
    idxmap.load(path, dtype=dtype)  # An existing entry must not hide the mistake.
    with pytest.raises(idxmap.IdxError, match="normalize=True divides uint8"):
        idxmap.load(path, normalize=True, dtype=dtype)


def test_cache_option(write, cache_dir, tmp_path):
    path = write(IMAGES, "a.gz")
    assert_same(idxmap.load(path, cache=False), IMAGES.astype("f4"))
    assert_same(idxmap.load(path, cache=tmp_path / "mine"), IMAGES.astype("f4"))
    assert len(idxmap.cache.entries(tmp_path / "mine")) == 1
    for unclear in None, "":
        with pytest.raises(ValueError, match="cache must be"):
            idxmap.load(path, cache=unclear)
    assert not cache_dir.exists()


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_strict_holds_for_every_load_cached_or_not(write, wrapper):
    path = write(WRAPPERS[wrapper](encode(IMAGES) + b"extra"))
    for options in {}, {}, {"mmap": False}, {"cache": False}, {"dtype": "f8"}:
        with pytest.warns(idxmap.IdxWarning, match="expected 210 bytes.*found 215") as caught:
            assert idxmap.load(path, strict=False, **options).tolist() == IMAGES.tolist()
        assert [warning.filename for warning in caught] == [__file__]
        with pytest.raises(idxmap.FormatError, match="found 215"):
            idxmap.load(path, **options)
    with pytest.raises(idxmap.TruncatedError):
        idxmap.load(write(WRAPPERS[wrapper](encode(IMAGES)[:-1])), strict=False)


def test_progress(write, capsys, monkeypatch):
    path = write(pixels(3000, 28, 28), "big.gz")

    def shown(progress):
        idxmap.load(path, cache=False, progress=progress)
        return "big.gz: 100%" in capsys.readouterr().err

    monkeypatch.setattr("time.monotonic", itertools.count(step=5).__next__)  # All takes long.
    assert [shown(True), shown(None), shown(False)] == [True, False, False]
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert [shown(None), shown(False)] == [True, False]
    monkeypatch.setattr("time.monotonic", lambda: 0)
    assert not shown(None)
    monkeypatch.setattr("time.monotonic", itertools.count(step=5).__next__)
    monkeypatch.setattr("sys.stderr", object())  # A logger in its place has no isatty.
    assert len(idxmap.load(path, cache=False)) == 3000


@pytest.mark.parametrize("name", NAMES)
def test_load_images(write, name):
    assert_same(idxmap.load_images(write(IMAGES, name)), IMAGES / np.float32(255))
    assert_same(idxmap.load_images(write(IMAGES, name), normalize=False), IMAGES.astype("f4"))
    assert_same(idxmap.load_images(write(IMAGES, name), dtype="u1"), IMAGES)
    assert_same(idxmap.load_images(write(IMAGES.astype("i2") * 9, name)), IMAGES * np.float32(9))
    for labels in pixels(9), pixels(9, 8).astype("i4"):
        path = write(labels, name)
        idxmap.load(path, dtype="f4")
        with pytest.raises(idxmap.DatasetError, match="load_labels"):
            idxmap.load_images(path)


@pytest.mark.parametrize("name", NAMES)
def test_load_labels(write, name):
    table = pixels(9, 8).astype("i4")
    for stored in table, table[:, 0], table[:, 0].astype("u1"), table[:, 0].astype("f4"):
        assert_same(idxmap.load_labels(write(stored, name)), table[:, 0].astype("i8"))
    for images in IMAGES, pixels(3, 784), pixels(3, 784).astype("i4"), table.astype("f4"):
        with pytest.raises(idxmap.DatasetError, match="load_images"):
            idxmap.load_labels(write(images, name))
    with pytest.raises(idxmap.DatasetError, match="one-hot"):
        idxmap.load_labels(write(np.eye(10, dtype="u1"), name))


@pytest.mark.parametrize(
    "table",
    [np.c_[0:8, [5] * 8].astype("i4"), pixels(8, 8), np.eye(8, dtype="i4")],
    ids=["row numbers", "bytes", "one-hot"],
)
def test_only_qmnists_table_is_known_to_begin_with_the_class(write, table):
    for call in idxmap.load_labels, lambda labels: idxmap.Dataset(pixels(8, 2, 2), labels):
        with pytest.raises(idxmap.DatasetError, match=r"which is the class.*labels\[:, 0\]"):
            call(write(table))
    for column in table[:, 0], table[:, :1]:
        assert idxmap.load_labels(write(column)).tolist() == table[:, 0].tolist()


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_read_header_needs_no_data(write, wrapper):
    found = idxmap.read_header(write(WRAPPERS[wrapper](header(0x0C, 60000, 8))))
    assert (found.dtype, found.shape, found.magic) == (">i4", (60000, 8), 0x0C02)
    assert (found.offset, found.nbytes) == (12, 1920000)
    assert found.compression == (None if wrapper == "plain" else wrapper)


def test_read_header_leaves_an_open_file_at_the_data():
    file = io.BytesIO(encode(IMAGES))
    assert idxmap.read_header(file).offset == file.tell() == 16


@posix_only
@pytest.mark.parametrize("length", [0, 20])
def test_a_file_that_shrinks_between_its_check_and_its_map(write, monkeypatch, length):
    path, real = write(IMAGES), mmap.mmap
    monkeypatch.setattr("mmap.mmap", lambda *a, **k: os.truncate(path, length) or real(*a, **k))
    with pytest.raises(idxmap.IdxError, match=r"empty|truncated"):
        idxmap.load(path)


def test_missing_file(tmp_path):
    for function in idxmap.load, idxmap.read_header, idxmap.load_labels:
        with pytest.raises(FileNotFoundError, match="absent"):
            function(tmp_path / "absent")


def test_standard_library_inflates_where_zlib_ng_is_missing(write):
    values = pixels(3000, 28, 28)
    code = """
        import sys; sys.modules["zlib_ng"] = None
        import idxmap; print(idxmap.load(sys.argv[1]).sum(dtype="i8"))
    """
    assert int(run_python(code, write(values, "a.gz"))) == values.sum()
    assert idxmap.cache.verify() == []


def test_load_imports_nothing_heavy(write):
    code = "import sys, idxmap; idxmap.load(sys.argv[1]); print(*sys.modules)"
    imported = set(run_python(code, write(IMAGES, "a.gz")).split())
    assert "numpy" in imported
    assert not imported & {"torch", "dask", "requests", "tqdm", "PIL", "platformdirs"}


@linux_only
def test_loads_leak_no_descriptor(write):
    good = [write(WRAPPERS[name](encode(IMAGES)), name) for name in ("plain", "gzip", "zip")]
    bad = [write(encode(IMAGES)[:-1], "cut"), write(gz(b"<html>"), "page"), good[0].parent]
    before = len(os.listdir("/proc/self/fd"))
    for turn in range(600):
        idxmap.load(good[turn % 3], cache=turn % 50 != 0)
        if turn % 10 == 0:
            with pytest.raises(idxmap.IdxError):
                idxmap.load(bad[turn % 3])
    assert len(os.listdir("/proc/self/fd")) <= before


@needs_fashion
def test_fashion_mnist(write):
    name = "train-images-idx3-ubyte.gz"
    expected = read_fashion(name)
    assert_same(idxmap.load(FASHION / name), expected.astype("f4"))
    assert_same(idxmap.load(write(gzip.decompress((FASHION / name).read_bytes()))), expected)
    labels = idxmap.load_labels(FASHION / "train-labels-idx1-ubyte.gz")
    assert np.bincount(labels).tolist() == [6000] * 10
    idxmap.cache.clear()


def test_without_a_second_thread_one_does_all(write):
    code = """
        import _thread, sys
        def refuse(*_):
            raise RuntimeError("can't start new thread")
        _thread.start_new_thread = refuse
        import idxmap
        idxmap.save(sys.argv[1], idxmap.load(sys.argv[1], False, dtype="u1", cache=False)[::-1])
    """
    values = pixels(3000, 28, 28)
    run_python(code, path := write(values, "a.gz"))
    assert gzip.decompress(path.read_bytes()) == encode(values[::-1])


@pytest.mark.parametrize("load", [idxmap.load, idxmap.load_labels, idxmap.Dataset])
def test_a_missing_files_error_mentions_the_gz_beside_it(write, load):
    packed = write(np.arange(3, dtype="u1"), "labels.gz")
    with pytest.raises(FileNotFoundError, match=r"labels\.gz lies beside it") as caught:
        load(packed.with_suffix(""))
    assert caught.value.filename == str(packed.with_suffix(""))
