"""Turns a picture file into 8-bit pixels, through Pillow."""

import io
import math
import os
import warnings
from collections.abc import Callable, Iterable
from functools import cache
from typing import IO, NamedTuple, TypeAlias, cast

import numpy as np

from idxmap._core.errors import CorruptError, DatasetError, LimitError, printable, require_extra
from idxmap._core.format.diagnose import foreign_format
from idxmap._core.types import Array
from idxmap._dataset.notes import Rendering
from idxmap._exchange.pictures.small_png import decode_small_png

with require_extra("png"):
    from PIL import Image, UnidentifiedImageError

PictureFile: TypeAlias = str | IO[bytes]

_MAX_PIXELS = 150_000_000
# Pillow knows these, but has no decoder for them or would run another program.
_NOT_PICTURES = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}
# These are pictures too, and must not be left out without a word.
_UNREADABLE_SUFFIXES = ".heic", ".heif", ".avif", ".jxl", ".dcm", ".dng", ".cr2", ".nef", ".svg"
_ORIENTATION_KEYS = {"exif", "xmp", "Raw profile type exif", "XML:com.adobe.xmp"}
_PHOTOMETRIC_TAG = 262
_ORIENTATION_TAG = 274
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_DEPTHS = (8, 10, 12, 14, 16)
_FADED_SHARE = 1 / 4  # Of the contrast, or of the range of values.
_SCALE_ADVICE = "Scale the pictures yourself, and import them as an array."


class Picture(NamedTuple):
    pixels: Array
    """uint8, as height x width, with the channels last if there are several."""
    original_size: tuple[int, int]
    """Height and width, upright."""


class _Decoded(NamedTuple):
    image: Image.Image
    white_is_zero: bool
    """Pillow has inverted such a picture only if it has 8 bits or fewer."""
    lost_low_bytes: bool
    """Of 16 bits in several channels, Pillow keeps the upper 8."""


@cache
def _formats() -> tuple[str, ...]:
    Image.init()
    return tuple(dict.fromkeys(f for f in ("PNG", "JPEG", *Image.OPEN) if f not in _NOT_PICTURES))


@cache
def _suffixes() -> tuple[str, ...]:
    known = Image.registered_extensions()
    readable = [suffix for suffix, kind in known.items() if kind in _formats()]
    return (*readable, *_UNREADABLE_SUFFIXES)


def is_picture(path: str) -> bool:
    """By its suffix, so that a broken one is reported; else by its content."""
    if path.lower().endswith(_suffixes()):
        return True
    try:
        with Image.open(path, formats=_formats()):
            return True
    except Exception:
        return False


def _upright(image: Image.Image) -> Image.Image:
    if _ORIENTATION_KEYS.isdisjoint(image.info):  # Pillow turns a TIFF itself.
        return image
    try:
        turn = _TURNS[image.getexif()[_ORIENTATION_TAG]]
    except Exception:  # There is none that can be read, so a viewer would not turn it either.
        return image
    return image.transpose(turn)


def _load_over_marker(marker: int, image: Image.Image) -> bool:
    """Load the picture over a marker in its last pixel, and return whether that pixel changed."""
    canvas = Image.new(image.mode, image.size, None).im
    canvas.putpixel((-1, -1), marker)
    before = canvas.getpixel((-1, -1))
    image.im = canvas
    image.load()
    return bool(canvas.getpixel((-1, -1)) != before)


def _load_whole(image: Image.Image, file: IO[bytes]) -> bool:
    """Return False if the data ends before the picture does, which Pillow would pad."""
    if image.format == "PNG":  # The last pixel may equal one marker, but not both.
        if _load_over_marker(77, image):
            return True
        return _load_over_marker(78, Image.open(file, formats=["PNG"]))
    if image.format == "JPEG":
        blocks = image.width * image.height // 64
        if file.seek(0, os.SEEK_END) * 8 < blocks:  # Each takes a bit at least.
            return False
    image.load()
    return True


def _decode(source: PictureFile, name: str) -> _Decoded:
    if isinstance(source, str):
        with io.FileIO(source) as opened:
            content = opened.readall()
    else:
        source.seek(0)
        content = source.read()
    image = decode_small_png(content)
    if image is not None:
        return _Decoded(image, white_is_zero=False, lost_low_bytes=False)
    file = io.BytesIO(content)
    try:
        with warnings.catch_warnings(action="ignore"):  # Pillow's are about size and EXIF.
            image = Image.open(file, formats=_formats())
            if math.prod(image.size) > _MAX_PIXELS:
                raise Image.DecompressionBombError
            # A phone's JPEG may carry a preview or a depth map as a second frame.
            has_frames = getattr(image, "is_animated", False) and image.format not in ("MPO", "PSD")
            white_is_zero = getattr(image, "tag_v2", {}).get(_PHOTOMETRIC_TAG) == 0
            is_rgb = image.mode in ("RGB", "RGBA") and image.format in ("PNG", "TIFF")
            lost_low_bytes = is_rgb and ";16" in str(image.tile[0][3])
            if not _load_whole(image, file):
                raise EOFError(f"it has too little data for {image.height} x {image.width} pixels")
            upright = _upright(image)
    except MemoryError:
        raise
    except Image.DecompressionBombError:
        cause = f"declares more pixels than the limit of {_MAX_PIXELS:,}. Shrink or remove it."
        raise LimitError._about(name, cause) from None
    except Exception as error:  # Each of Pillow's decoders has its own.
        kind = foreign_format(content)
        if kind and "picture" not in kind:
            raise CorruptError._about(name, f"is {kind}") from error
        reason = "its format is unknown" if isinstance(error, UnidentifiedImageError) else error
        cause = f"cannot be read as a picture ({printable(str(reason))}). Replace or remove it."
        raise CorruptError._about(name, cause) from error
    if has_frames:
        cause = "has several frames or pages. Save those that you want as pictures of their own."
        raise DatasetError._about(name, cause)
    return _Decoded(upright, white_is_zero, lost_low_bytes)


def _has_transparent_pixels(image: Image.Image) -> bool:
    if not image.has_transparency_data:
        return False
    return bool(np.asarray(image.convert("RGBA").getchannel("A")).min() < 255)


def _on_background(background: str | None, image: Image.Image) -> Image.Image:
    return Image.alpha_composite(Image.new("RGBA", image.size, background), image.convert("RGBA"))


def _contrast_on(background: str, image: Image.Image) -> int:
    return int(np.ptp(np.asarray(_on_background(background, image).convert("L"))))


def decide_rendering(pictures: Iterable[tuple[PictureFile, str]]) -> Rendering:
    """Return the depth and the background that suit all of these files, given with their names."""
    bits = None
    highest = 0
    is_transparent = False
    fades_on: dict[str, str] = {}  # The name of a picture, for each background.
    high_bytes: dict[int, str] = {}  # The name of a picture, for each brightest upper byte.
    for file, name in pictures:
        image, _, lost_low_bytes = _decode(file, name)
        if lost_low_bytes:
            high_bytes.setdefault(int(np.asarray(image)[..., :3].max()), name)
        if image.mode.startswith("I"):
            highest = max(highest, int(np.asarray(image).max()))
            bits = next((depth for depth in _DEPTHS if highest < 2**depth), _DEPTHS[-1])
        elif _has_transparent_pixels(image):
            is_transparent = True
            contrast = {color: _contrast_on(color, image) for color in ("white", "black")}
            for color in contrast:
                if contrast[color] < _FADED_SHARE * max(contrast.values()):
                    fades_on.setdefault(color, name)
    if high_bytes and max(high_bytes) < _FADED_SHARE * 255:
        cause = "has several channels of 16 bits, uses only the lower ones, and would turn dark."
        raise DatasetError._about(high_bytes[max(high_bytes)], f"{cause} {_SCALE_ADVICE}")
    if len(fades_on) == 2:
        cause = (
            f"is light on transparency, but {printable(fades_on['black'])} is dark, so no one "
            "background shows both. Save those of one kind with a background."
        )
        raise DatasetError._about(fades_on["white"], cause)
    background = "black" if "white" in fades_on else "white"
    return Rendering(bits, background if is_transparent else None)


def _eight_bits(decoded: _Decoded, name: str, white: int) -> Image.Image:
    """Scale the values from 0 to `white`. Pillow's own conversion would clip them."""
    values = np.asarray(decoded.image)
    span = f"its values run from {values.min()} to {values.max()}"
    if not 0 <= values.min() <= values.max() <= white:
        cause = f"{span}, outside 0 to {white}, so white is unknown."
        raise DatasetError._about(name, f"{cause} {_SCALE_ADVICE}")
    if 0 < np.ptp(values) < white / 255:
        cause = f"{span}, which would be blank on the pictures' scale of 0 to {white}."
        raise DatasetError._about(name, f"{cause} {_SCALE_ADVICE}")
    pixels = np.rint(values * (255 / white)).astype(np.uint8)
    return Image.fromarray(255 - pixels if decoded.white_is_zero else pixels)


def _has_color(image: Image.Image) -> bool:
    """Whether it is stored in colour. Of a palette, only the entries in use count."""
    if image.mode in ("P", "PA"):
        pixels = np.asarray(image.convert("RGBA"))
        return bool((pixels[..., :2] != pixels[..., 1:3]).any())
    return image.mode != "L" and Image.getmodebase(image.mode) != "L"


def read_picture(
    file: PictureFile,
    name: str,
    size: tuple[int, int] | None,
    mode: str | None,
    rendering: Callable[[], Rendering],
) -> Picture:
    """Decode a picture, turn it upright, and stretch it to `size`, which is height and width.

    `mode` is "L", "RGB", or with the transparency kept, "LA" or "RGBA". None is "RGB" for a
    picture that is stored in colour, and "L" for others.

    `rendering` gives `decide_rendering` of the whole source, and should remember it. Ordinary
    pictures never ask for it.
    """
    decoded = _decode(file, name)
    image = decoded.image
    original_size = image.size[::-1]
    if mode is None:
        mode = "RGB" if _has_color(image) else "L"
    if decoded.lost_low_bytes:
        rendering()  # It refuses a source whose values are in those bytes.
    if image.mode == "F":
        image = _eight_bits(decoded, name, white=1)
    elif image.mode.startswith("I"):
        image = _eight_bits(decoded, name, white=2 ** cast(int, rendering().bits) - 1)
    elif image.mode == "LAB":
        image = image.convert("RGB")
    elif image.has_transparency_data and not mode.endswith("A"):
        image = image.convert("RGBA")
        if _has_transparent_pixels(image):
            image = _on_background(rendering().background, image)
    if image.mode != mode:
        image = image.convert(mode)
    if size and size != original_size:
        image = image.resize(size[::-1], Image.Resampling.BILINEAR)
    return Picture(np.asarray(image), original_size)
