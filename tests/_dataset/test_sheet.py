"""Pictures of a dataset's samples."""

import numpy as np
import pytest
from helpers import assert_same, pixels
from PIL import Image

import idxmap

IMAGES = pixels(10, 28, 28)
DATASET = idxmap.Dataset(IMAGES, [0, 1] * 5, classes=["cat", "dog"])


def drawn(dataset, path, **options):
    dataset.sheet(path, **options)
    with Image.open(path) as picture:
        return np.array(picture.convert("L"))


def test_images_are_enlarged_and_in_rows(tmp_path):
    sheet = drawn(DATASET[::-1], tmp_path / "a.png", columns=4)
    assert sheet.shape == (8 + 3 * 152, 8 + 4 * 120)
    for number, image in enumerate(IMAGES[::-1]):
        top, left = 8 + number // 4 * 152, 8 + number % 4 * 120
        assert_same(sheet[top : top + 112 : 4, left : left + 112 : 4], image)


def test_captions_are_the_class_names_unless_given(tmp_path):
    path = tmp_path / "a.png"
    default = drawn(DATASET, path)
    assert_same(drawn(DATASET, path, captions=iter(["cat", "dog"] * 5)), default)
    assert (drawn(DATASET, path, captions=np.arange(10)) != default).any()


def test_a_long_caption_stays_under_its_image(tmp_path):
    sheet = drawn(DATASET[:2], tmp_path / "a.png", captions=["M" * 50, ""])
    assert sheet[120:, :128].min() < 100
    assert sheet[120:, 128:].min() == 255


def test_a_caption_wider_than_its_image_gets_a_second_line(tmp_path):
    path = tmp_path / "a.png"
    broken = drawn(DATASET[:1], path, captions=["Ankle boot, not\nSneaker (0.93)"])
    assert_same(drawn(DATASET[:1], path, captions=["Ankle boot, not Sneaker (0.93)"]), broken)


def test_bytes_of_0_and_1_are_black_and_white(tmp_path):
    ones = (IMAGES > 127).astype(np.uint8)
    sheet = drawn(idxmap.Dataset(ones), tmp_path / "a.png")
    assert_same(sheet[8:120:4, 8:120:4], ones[0] * 255)


def test_what_cannot_be_drawn_is_refused(tmp_path):
    path = tmp_path / "a.png"
    with pytest.raises(ValueError, match="each of the 10 images, not 1"):
        DATASET.sheet(path, captions="0123456789")
    with pytest.raises(ValueError, match="no images"):
        DATASET[:0].sheet(path)
    with pytest.raises(ValueError, match="columns"):
        DATASET.sheet(path, columns=0)
    with pytest.raises(idxmap.LimitError, match="at most 4,096"):
        DATASET[[0] * 5000].sheet(path)
    assert not path.exists()


def test_another_kind_of_file_is_kept(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("mine")
    with pytest.raises(idxmap.IdxError, match="not a PNG"):
        DATASET.sheet(path)
    assert path.read_text() == "mine"
