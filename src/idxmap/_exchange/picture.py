"""Turns one picture file into 8-bit pixels, through Pillow."""

import io
from collections.abc import Callable
from functools import cache

import numpy as np

from idxmap._errors import CorruptError, DatasetError, printable, require_extra
from idxmap._types import Array

with require_extra("png"):
    from PIL import Image, ImageOps, UnidentifiedImageError

# Pillow knows these, but has no decoder for them or would run another program.
_NOT_PICTURES = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}
_PLAIN_PNG_KEYS = {"dpi", "gamma", "srgb", "aspect", "interlace", "Software"}
Tell = Callable[[str, str], None]  # Takes a path, and a doubt about it.


@cache
def _formats() -> tuple[str, ...]:
    Image.init()
    return tuple(dict.fromkeys(f for f in ("PNG", "JPEG", *Image.OPEN) if f not in _NOT_PICTURES))


@cache
def _suffixes() -> tuple[str, ...]:
    known = Image.registered_extensions()
    return tuple(suffix for suffix, kind in known.items() if kind in _formats())


def is_picture(path: str) -> bool:
    """By its suffix, so that a broken one is reported; else by its content."""
    if path.lower().endswith(_suffixes()):
        return True
    try:
        with Image.open(path, formats=_formats()):
            return True
    except Exception:
        return False


def open_picture(path: str) -> Image.Image:
    """Decoded, and upright."""
    with open(path, "rb", buffering=0) as file:
        content = file.read()
    try:
        image = Image.open(io.BytesIO(content), formats=_formats())
        # A phone's JPEG may carry a preview or a depth map as a second frame.
        is_film = getattr(image, "is_animated", False) and image.format not in ("MPO", "PSD")
        image.load()
        if image.format != "PNG" or not _PLAIN_PNG_KEYS.issuperset(image.info):  # It is slow.
            ImageOps.exif_transpose(image, in_place=True)
    except MemoryError:
        raise
    except Exception as error:  # Each of Pillow's decoders has its own.
        reason = "its format is unknown" if isinstance(error, UnidentifiedImageError) else error
        cause = f"cannot be read as a picture ({printable(str(reason))}). Replace or remove it."
        raise CorruptError._about(path, cause) from error
    if is_film:
        cause = "has several frames or pages. Save those that you want as pictures of their own."
        raise DatasetError._about(path, cause)
    return image


def has_color(image: Image.Image) -> bool:
    """Whether it is stored in colour. Of a palette, only the entries in use count."""
    if image.mode in ("P", "PA"):
        pixels = np.asarray(image.convert("RGBA"))
        return bool((pixels[..., :2] != pixels[..., 1:3]).any())
    return image.mode != "L" and Image.getmodebase(image.mode) != "L"


def _eight_bits(path: str, image: Image.Image, tell: Tell) -> Image.Image:
    """Pillow's own conversion would clip."""
    values, white = np.asarray(image), 1 if image.mode == "F" else 65535
    if not 0 <= values.min() <= values.max() <= white:
        cause = (
            f"its values run from {values.min()} to {values.max()}, outside 0 to {white}, so white "
            "is unknown. Scale the pictures yourself, and import them as an array."
        )
        raise DatasetError._about(path, cause)
    if white > 1 and 0 < values.max() <= 255:
        tell(path, "has 16 bits or more but no value above 255, so it turns black. Save it with 8.")
    return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))


def _on_white(path: str, image: Image.Image, tell: Tell) -> Image.Image:
    drawing = image.convert("RGBA")
    flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), drawing)
    if np.asarray(flat).min() == 255 and np.ptp(np.asarray(drawing)[..., 3]):
        tell(path, "is drawn in white on nothing, and is blank on white. Give it a background.")
    return flat


def pixels_of(
    path: str, image: Image.Image, mode: str, size: tuple[int, int] | None, tell: Tell
) -> bytes:
    """Row by row, in one of Pillow's modes. `size` is height and width."""
    if image.mode[0] in "IF":
        image = _eight_bits(path, image, tell)
    if mode[-1] != "A" and image.has_transparency_data:
        image = _on_white(path, image, tell)
    if image.mode != mode:
        image = (image.convert("RGB") if image.mode == "LAB" else image).convert(mode)
    if size and image.size != size[::-1]:
        image = image.resize(size[::-1], Image.Resampling.BILINEAR)
    return image.tobytes()


def write_png(path: str, pixels: Array) -> None:
    Image.fromarray(pixels).save(path, "PNG")
