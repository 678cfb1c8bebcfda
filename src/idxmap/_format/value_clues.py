"""Clues in the values themselves: how wide they are, and where each item starts."""

import math
import re
from collections.abc import Iterator

import numpy as np

from idxmap._format.evidence import WINDOW, Evidence, Finding
from idxmap._types import Array, DType

_FEW_CLASSES = 128
_MIN_ITEM_BYTES = 16
_ANY_WIDTH = 88  # A multiple of every value's width, and of no usual image's.
_CLEAR_PATTERN = 0.1  # MNIST's images have about 0.3, and noise has 0.


def _rows(data: bytes, width: int, dtype: DType | str = "u1") -> Array:
    """As many whole rows of `width` values as there are."""
    count = len(data) // (width * np.dtype(dtype).itemsize)
    return np.frombuffer(data, dtype, count * width).reshape(count, width)


def _are_whole(values: Array) -> bool:
    return bool(((values == np.round(values)) & (abs(values) < 1024)).all())


def _are_small(values: Array) -> bool:
    low, high = int(values.min()), int(values.max())
    if values.itemsize > 2:
        return low >= -(1 << 15) and high < 1 << 16
    if low >= -1 and high < 256:
        return True
    # Of two bytes, the upper one must vary far less than the lower, or repeat it as x * 257 does.
    upper, lower = values >> 8 & 255, values & 255
    if (upper == lower).all():
        return bool(np.count_nonzero(np.diff(lower)) >= 16 + np.count_nonzero(lower) / 4)
    return low >= -1 and high < 4096 and len(np.unique(lower)) >= 3 * len(np.unique(upper)) + 6


def _are_moderate(values: Array) -> bool:
    sizes = abs(values[values != 0])
    if len(sizes) < 4 or values.view("u1").min() >= 32:  # Grey pixels read as such floats too.
        return False
    if values.itemsize == 2:
        return bool(sizes.min() >= 1e-3 and sizes.max() == 1)
    return bool(sizes.min() >= 1e-12 and sizes.max() <= 1e9)


def _number_type(data: bytes, width: int, orders: str = "<>") -> DType | None:
    """The type of this width as which the bytes are everyday numbers."""
    for kind, test in ("f", _are_whole), ("i", _are_small), ("f", _are_moderate):
        for order in orders:
            values = _rows(data, 1, f"{order}{kind}{width}").ravel()
            with np.errstate(all="ignore"):
                if values.any() and test(values):
                    return values.dtype
    return None


def _in_words(dtype: DType) -> str:
    order = "big" if dtype.str[0] == ">" else "little"
    kind = "floats" if dtype.kind == "f" else "integers"
    return f"{8 * dtype.itemsize}-bit {order}-endian {kind} ({dtype.name}, '{dtype.str}')"


def _suits_its_floats(file: Evidence) -> bool:
    """Pairs of float32 are also fair float64, so the declared type has the first say."""
    if file.header.dtype.kind != "f":
        return False
    values = _rows(file.data, 1, file.header.dtype).ravel()
    with np.errstate(all="ignore"):
        return bool(values[1::2].any()) and _are_moderate(values)


def _past_the_zeros(file: Evidence, offset: int) -> bytes:
    """A sample from an offset, or from whole values further on: sorted labels start with zeros."""
    if (sample := file.start[offset:]).strip(b"\0"):
        return sample
    place = -offset
    for piece in file.scan():
        if place >= 0 and piece.strip(b"\0"):
            return file.at(offset + place - place % 8, WINDOW)
        place += len(piece)
    return b""


def wider_values(file: Evidence) -> Finding:
    count, declared = math.prod(file.header.shape), file.header.dtype.itemsize
    if not count or (count < 4 and not any(file.surplus)):
        return None
    each = file.found // count
    for width in 8, 4, 2:
        if width > declared and each in (width, 3 * width) and not _suits_its_floats(file):
            data = _past_the_zeros(file, file.header.offset)[: count * each]
            if any(data[1:]) and (dtype := _number_type(data, width)):
                return _in_words(dtype)
    return None


def narrower_values(file: Evidence) -> Finding:
    count, declared = math.prod(file.header.shape), file.header.dtype.itemsize
    each, rest = divmod(file.found, count)
    if rest or each not in (1, 2, 4) or count < 8 or _number_type(file.data, declared, ">"):
        return None
    if each > 1:
        return (dtype := _number_type(file.data, each)) and _in_words(dtype)
    # Images of bytes have a pattern of their own, and none that repeats with the declared width.
    lanes = _pattern(file.data, _ANY_WIDTH)
    images = _pattern(file.data, file.item_bytes // declared) > _CLEAR_PATTERN + 2 * lanes
    return (images or 0 < max(file.data, default=0) < _FEW_CLASSES // 2) and "single bytes (uint8)"


def values_as_text(file: Evidence) -> Finding:
    numbers = re.fullmatch(rb"[-+0-9.e,;\s\[\]]{8,}", file.data)
    return bool(numbers and re.search(rb"\d[,;\s]+[-\d]", file.data))


def _bytes_an_item(file: Evidence) -> int:
    """The size of an item if the count is right, or 0 if no size would fit."""
    count = file.header.shape[0] if file.header.shape else 0
    return file.found // count if count > 1 and not file.found % count else 0


def one_hot(file: Evidence) -> Finding:
    if len(file.header.shape) != 1 or not (size := _bytes_an_item(file)):
        return None
    for dtype in map(np.dtype, ("u1", "<f4", ">f4", "<f8", ">f8", "<i4", ">i4", "<i8", ">i8")):
        columns, rest = divmod(size, dtype.itemsize)
        if columns > 1 and not rest and len(rows := _rows(file.data, columns, dtype)) >= 8:
            with np.errstate(all="ignore"):
                ones, zeros = (rows == 1), (rows == 0)
            if (ones | zeros).all() and (ones.sum(1) == 1).all() and ones.any(0).sum() > 1:
                return f"{columns} {dtype.name}"
    return None


def _pattern(data: bytes, size: int) -> float:
    """How much of the bytes' variance their place in items of this size explains, from 0 to 1."""
    if size < _MIN_ITEM_BYTES or len(rows := _rows(data, size)) < 4 or not (total := rows.var()):
        return 0
    return float(len(rows) * rows.mean(0).var() / total - 1) / (len(rows) - 1)


def other_item_size(file: Evidence) -> Finding:
    size = _bytes_an_item(file)
    if len(file.data) < 12 * max(size, file.item_bytes):
        return None
    # Wide values have a pattern too, which any multiple of their width shows.
    others = _pattern(file.data, file.item_bytes), _pattern(file.data, _ANY_WIDTH)
    if _pattern(file.data, size) < max(_CLEAR_PATTERN, 2 * max(others)):
        return None
    side = math.isqrt(size // file.header.dtype.itemsize)
    square = f" ({side} x {side})" if side * side * file.header.dtype.itemsize == size else ""
    return f"{size:,} bytes{square}, not every {file.item_bytes:,}"


def colour_by_length(file: Evidence) -> Finding:
    header = file.header
    channels, rest = divmod(file.found, header.nbytes or 1)
    fits = len(header.shape) == 3 and header.nbytes and channels in (3, 4) and not rest
    return bool(fits) and str((*header.shape, channels))


def colour_by_values(file: Evidence) -> Finding:
    """The step from one value to the next depends on which channel it leaves."""
    if not (shape := colour_by_length(file)):
        return None
    channels = file.found // file.header.nbytes
    sizes = file.item_bytes, file.item_bytes * channels, 11 * channels
    as_grey, as_colour, of_channels = (_pattern(file.data, size) for size in sizes)
    if as_grey - of_channels > max(_CLEAR_PATTERN, 0.8 * (as_colour - of_channels)):
        return None  # The images are of the declared size.
    with np.errstate(all="ignore"):
        steps = abs(np.diff(_rows(file.data, 1, file.header.dtype).ravel().astype("f8")))
        totals = [steps[channel::channels].sum() for channel in range(channels)]
    if np.count_nonzero(steps) < 2048:
        return None
    # Four steps that merely alternate are those of an image enlarged to twice its size.
    groups = [totals] if channels == 3 else [totals[::2], totals[1::2]]
    return any(max(group) > 1.35 * min(group) for group in groups) and shape


def _misfits(file: Evidence) -> Iterator[tuple[float, float]]:
    """How far the mean of the last items is from that of the first: as read, and moved back.

    Many items show a small shift, and a few show one that begins close to either end.
    """
    size = file.item_bytes
    if size < _MIN_ITEM_BYTES or not file.extra % size:
        return
    whole = min(file.found, file.header.nbytes) // size
    most = min(whole // 3, len(file.data) // size)
    if _pattern(file.data[: most * size], size) < _CLEAR_PATTERN:
        return
    first = _rows(file.data, size)
    last = _rows(file.at(file.header.offset + (whole - most) * size, most * size), size)
    for count in {most, min(most, 24)} if len(last) == most else ():
        start, end = first[:count].mean(0), last[-count:].mean(0)
        yield float((start - end).var()), float((start - np.roll(end, -file.extra)).var())


def is_displaced(file: Evidence) -> bool:
    """Whether bytes were put in or lost somewhere before the last items."""
    return any(as_read > 2 * moved for as_read, moved in _misfits(file))


def gap_after_header(file: Evidence) -> Finding:
    """The first bytes of the data lie where every other item, and the file's end, are blank."""
    if not 0 < file.extra < file.item_bytes or any(file.surplus):
        return None
    rows = _rows(file.data[: file.header.nbytes], file.item_bytes)[:, : file.extra]
    return len(rows) >= 8 and bool(rows[0].all()) and not rows[1:].any()


def _continues_labels(file: Evidence) -> bool:
    """Whether the bytes after few classes of labels could be more of them."""
    labels = {*file.data[: file.header.nbytes]}
    if file.item_bytes != 1 or max(labels, default=0) >= _FEW_CLASSES:
        return False
    together = labels | {*file.surplus}
    return labels == together or len(together) > 0.8 * max(together)


def _is_in_place(file: Evidence) -> bool:
    return any(moved > 1.5 * as_read for as_read, moved in _misfits(file))


def padding(file: Evidence) -> Finding:
    filler = file.surplus[:1]
    if filler not in (b"\0", b"\xff", b"\x1a", b" ") or file.surplus.strip(filler):
        return None
    if file.extra > len(file.surplus) and {*file.at((file.length or 0) - 4096, 4096)} != {*filler}:
        return None
    if 0 < file.extra < file.item_bytes and file.data.strip(filler):
        # If items often end so, this may be the end of the last one, pushed out of its place.
        ends = _rows(file.data[: file.header.nbytes], file.item_bytes)[:, -file.extra :]
        usual = 4 * (ends == filler[0]).all(1).sum() > len(ends)
        fills_a_block = not (file.length or 0) % 512
        if usual and not fills_a_block and not _is_in_place(file):
            return None
    return f"0x{filler[0]:02X}"


def appended_text(file: Evidence) -> Finding:
    if file.surplus in (b"\n", b"\r\n"):
        return True
    words = file.surplus.decode("utf-8", "replace").rstrip("\0\x1a")
    readable = "\ufffd" not in words[:-1] and re.sub(r"[\t\r\n]", "", words).isprintable()
    return readable and words not in ("", "\ufffd") and not _continues_labels(file)


def more_items(file: Evidence) -> Finding:
    size = file.item_bytes
    if not file.header.shape or not size or not file.found or file.found % size:
        return None
    return (size > 1 or _continues_labels(file)) and str(
        (file.found // size, *file.header.shape[1:])
    )


def foreign_bytes(file: Evidence) -> Finding:
    """The extra bytes are unlike labels, or unlike the end of images that are in their places."""
    extra, size = np.frombuffer(file.surplus, "u1"), file.item_bytes
    if size == 1:
        highest = max(file.data[: file.header.nbytes], default=255)
        return highest < _FEW_CLASSES and bool((extra > highest + 32).mean() > 0.5)
    if len(extra) != file.extra or not _is_in_place(file):
        return None
    ends = _rows(file.data[: file.header.nbytes], size)[:, -len(extra) :]
    usual = ends.mean(0)
    return bool(abs(extra[-size:] - usual).mean() > abs(ends - usual).mean(1).max())


def whole_items(file: Evidence) -> Finding:
    size = file.item_bytes
    fits = len(file.header.shape) > 1 and size > 1 and file.found and not file.found % size
    return bool(fits) and f"{file.found // size:,}"


def _headerless(file: Evidence) -> bytes:
    """A sample of the file, unless it is too short to judge or has a fair header."""
    start = file.start
    if file.declared:  # Labels can spell a magic number by chance, but hardly a fair size.
        fair = file.header.shape and max(file.header.shape) < 1 << 24
        if fair or max(start[: file.header.offset]) > max(file.data, default=0):
            return b""
    if len(start) < 16 or not file.length:
        return b""
    return _past_the_zeros(file, 0)


def bare_numbers(file: Evidence) -> Finding:
    if (sample := _headerless(file)) and file.length:
        for width in 8, 4, 2:
            dtype = None if file.length % width else _number_type(sample, width)
            if dtype and np.count_nonzero(_rows(sample, 1, dtype)) >= 8:
                return f"{file.length // width:,} {_in_words(dtype)}"
    return None


def bare_labels(file: Evidence) -> Finding:
    classes = {*_headerless(file)} or {0}
    few = 0 < max(classes) < min(_FEW_CLASSES, 2 * len(classes))
    return few and f"{file.length:,} labels of one byte"


def bare_images(file: Evidence) -> Finding:
    length = file.length or 1
    sides = [side for side in range(8, 129) if not length % side**2 and length >= 8 * side**2]
    patterns = {side: _pattern(file.start, side**2) for side in sides}
    best = max(patterns.values(), default=0)
    if best < 2 * _CLEAR_PATTERN:
        return None
    side = min(side for side in sides if patterns[side] > 0.8 * best)
    return f"{length // side**2:,} images of {side} x {side} bytes"
