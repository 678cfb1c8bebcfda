import os
import stat
import tracemalloc

import idx2numpy
import numpy as np
import pytest
from helpers import (
    CODES,
    UNPACK,
    assert_same,
    encode,
    files_in,
    hard_values,
    needs_int64_default,
    pixels,
    posix_only,
)

import idxmap


@pytest.mark.parametrize("suffix", UNPACK)
@pytest.mark.parametrize("kind", CODES)
def test_bytes_are_the_formats_for_any_layout(tmp_path, kind, suffix):
    values, path = hard_values(kind), tmp_path / f"a{suffix}"
    swapped = values.astype(values.dtype.newbyteorder())
    for array in values, values.T, values[::-2, ::3], swapped, values[:0], values[0, 0, ...]:
        idxmap.save(path, array)
        assert UNPACK[suffix](path.read_bytes()) == encode(array)


@pytest.mark.parametrize("kind", CODES)
def test_round_trips_with_idx2numpy(tmp_path, kind):
    values, path = hard_values(kind), str(tmp_path / "a")
    idxmap.save(path, values)
    assert_same(idx2numpy.convert_from_file(path), values)
    idx2numpy.convert_to_file(path, values[::2].copy())
    assert_same(idxmap.load(path), values[::2])


@pytest.mark.parametrize(
    ("values", "stored"),
    [
        ([True, False], "u1"),
        pytest.param([0, 255], "u1", marks=needs_int64_default),
        pytest.param([-128, 127], "i1", marks=needs_int64_default),
        pytest.param([-1, 128], "i2", marks=needs_int64_default),
        pytest.param([0, 32768], "i4", marks=needs_int64_default),
        pytest.param([-(2**31), 2**31 - 1], "i4", marks=needs_int64_default),
        (np.array([65535], "u2"), "i4"),
        (np.array([0.1], "f2"), "f4"),
        (np.array([], "i8"), "u1"),
    ],
)
def test_other_types_take_the_narrowest_that_is_exact(tmp_path, values, stored):
    idxmap.save(tmp_path / "a", values)
    assert (tmp_path / "a").read_bytes() == encode(np.array(values).astype(stored))


@pytest.mark.parametrize(
    "values",
    [
        [2**31],
        [-(2**31) - 1],
        np.array([2**63], "u8"),
        [1j],
        ["7"],
        [None],
        np.ma.array([1, 2], mask=[0, 1]),
        np.broadcast_to(np.uint8(0), 2**32),
    ],
    ids=range(8),
)
def test_what_cannot_be_exact_is_refused(write, values):
    path = write(b"before")
    with pytest.raises(idxmap.IdxError, match=r"data\.idx"):
        idxmap.save(path, values)
    assert path.read_bytes() == b"before"


@posix_only
def test_over_the_file_that_the_array_maps(write, tmp_path):
    values = pixels(500, 28, 28)
    (link := tmp_path / "link").symlink_to(path := write(values))
    path.chmod(0o640)
    mapped = idxmap.load(path)
    idxmap.save(link, mapped[::-2])
    assert_same(idxmap.load(path), values[::-2])
    assert_same(mapped, values)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_an_interrupted_save_leaves_the_old_file(write, tmp_path, monkeypatch):
    def interrupt(*paths):
        raise KeyboardInterrupt

    path = write(b"before")
    monkeypatch.setattr(os, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        idxmap.save(path, pixels(5))
    assert (files_in(tmp_path), path.read_bytes()) == ([path.name], b"before")


def test_errors_name_the_target(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        idxmap.save(tmp_path / "absent" / "a.idx", pixels(5))
    assert os.path.basename(caught.value.filename) == "a.idx"
    with pytest.raises(idxmap.IdxError, match="folder"):
        idxmap.save(tmp_path, pixels(5))


def test_no_copy_of_the_array_is_made(tmp_path):
    values = np.broadcast_to(np.arange(1000, dtype="i8"), (10_000, 1000)).T
    tracemalloc.start()
    try:
        idxmap.save(tmp_path / "a", values)
        assert tracemalloc.get_traced_memory()[1] < values.size / 2
    finally:
        tracemalloc.stop()
    assert_same(idxmap.load(tmp_path / "a"), values.astype("i2"))
