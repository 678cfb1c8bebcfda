"""Every kind of picture keeps its contrast, or is refused."""

import io
import struct
import zlib

import numpy as np
import pytest
from helpers import assert_same, pixels, put
from PIL import Image, ImageOps

from idxmap import DatasetError, IdxError, LimitError, import_dataset, open_dataset

pytestmark = pytest.mark.filterwarnings("error")

GREY = pixels(6, 5)
INK = np.where(GREY % 2, 255, 0).astype("u1")


@pytest.fixture
def imported(tmp_path):
    """Import the contents of files, as 0.png, 1.png and so on."""

    def run(*contents, **options):
        for number, content in enumerate(contents):
            put(tmp_path / "in" / f"{number}.png", content)
        import_dataset(tmp_path / "in", tmp_path / "out", force=True, **options)
        return open_dataset(tmp_path / "out").images

    return run


def encoded(array, kind="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(array).save(file, kind, **options)
    return file.getvalue()


def drawn(*color):
    """Ink of this colour on transparency."""
    return encoded(np.dstack([*(np.full_like(INK, value) for value in color), INK]))


def png(height, width, bits, color_type, rows):
    header = struct.pack(">IIBBBBB", width, height, bits, color_type, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    content = b"\x89PNG\r\n\x1a\n"
    for chunk in b"IHDR" + header, b"IDAT" + data, b"IEND":
        content += struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return content


def test_dark_ink_is_laid_on_white(imported):
    assert_same(imported(drawn(0))[0], 255 - INK)


def test_light_ink_puts_all_pictures_on_black(imported):
    images = imported(drawn(128), drawn(255), encoded(GREY))
    assert_same(images, np.array([INK // 255 * 128, INK, GREY]))


def test_light_ink_in_colour(imported):
    assert_same(imported(drawn(255, 255, 0))[0], np.dstack([INK, INK, INK * 0]))


def test_light_and_dark_ink_have_no_background(imported):
    with pytest.raises(DatasetError, match=r"1\.png: is light.*0\.png is dark"):
        imported(drawn(0), drawn(255))


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_all_pictures_give_the_depth(imported, bits, kind):
    white = 2**bits - 1
    dim, bright = np.array([[[0, white // 5]], [[white // 5, white]]], "u2")
    images = imported(encoded(dim, kind), encoded(bright, kind))
    assert images.tolist() == [[[0, 51]], [[51, 255]]]


@pytest.mark.parametrize(
    "arrays",
    [
        [GREY.astype("u2"), GREY.astype("u2") * 257],
        [GREY.astype("u2") // 4 + 40_000],
        [GREY / np.float32(1e6)],
    ],
    ids=["two depths", "narrow band", "tiny floats"],
)
def test_a_picture_that_would_be_blank(imported, arrays):
    with pytest.raises(DatasetError, match=r"0\.png: .*would be blank"):
        imported(*(encoded(array, "TIFF") for array in arrays))


@pytest.mark.parametrize(
    "values", [GREY.astype("f4"), GREY.astype("i4") - 99, INK / 510 - 0.25, np.full((2, 2), np.nan)]
)
def test_values_without_a_known_white(imported, values):
    with pytest.raises(DatasetError, match="white is unknown"):
        imported(encoded(values, "TIFF"))


def test_colour_of_16_bits(imported):
    colour = pixels(6, 5, 3)
    full = (colour.astype("u2") * 257).astype(">u2")
    assert_same(imported(png(6, 5, 16, 2, full))[0], colour)
    with pytest.raises(DatasetError, match="would turn dark"):
        imported(png(6, 5, 16, 2, (full >> 4).astype(">u2")))


@pytest.mark.parametrize("values", [GREY, GREY.astype("u2") * 257, GREY / np.float32(255)])
def test_white_is_zero(imported, values):
    black_is_zero = struct.pack("<HHIH", 262, 3, 1, 1)
    content = encoded(values, "TIFF").replace(black_is_zero, black_is_zero[:-2] + b"\0\0")
    assert_same(imported(content)[0], 255 - GREY)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF"])
@pytest.mark.parametrize("orientation", range(10))
def test_orientation(imported, orientation, kind):
    exif = Image.Exif()
    exif[274] = orientation
    content = encoded(GREY, kind, exif=exif)
    wanted = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    assert_same(imported(content)[0], np.asarray(wanted))


def test_odd_exif(imported):
    tags = struct.pack("<HHI4s", 274, 3, 1, b"\6") + struct.pack("<HHI4s", 282, 2, 3, b"72")
    exif = b"Exif\0\0II*\0\x08\0\0\0\2\0" + tags + bytes(4)
    assert imported(encoded(GREY, "JPEG", exif=exif)).shape == (1, 5, 6)
    assert imported(encoded(GREY, "JPEG", exif=exif[:19])).shape == (1, 6, 5)
    assert imported(encoded(GREY, "JPEG", exif=b"Exif\0\0junk")).shape == (1, 6, 5)


@pytest.mark.parametrize("side", [12_500, 100_000])
def test_the_limit_of_size(imported, side):
    with pytest.raises(LimitError, match=r"0\.png: .*150,000,000"):
        imported(png(side, side, 8, 0, []), size=8)


@pytest.mark.parametrize("height", [7, 1_000_000])
def test_a_declared_size_that_the_data_does_not_fill(imported, height):
    with pytest.raises(IdxError, match=r"0\.png: cannot be read"):
        imported(png(height, 5, 8, 0, GREY), size=8)


def test_a_jpeg_that_declares_far_too_much(imported):
    content = encoded(GREY, "JPEG").replace(b"\x08\0\6\0\5", b"\x08\x20\0\x20\0")
    with pytest.raises(IdxError, match="too little data for 8192 x 8192"):
        imported(content, size=8)


def test_any_value_in_the_last_pixel(imported):
    images = np.arange(256, dtype="u1").reshape(256, 1, 1)
    assert_same(imported(*map(encoded, images)), images)
