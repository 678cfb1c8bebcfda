"""Folders of pictures as people have them."""

import os

import numpy as np
import pytest
from helpers import assert_same, pixels, posix_only, put
from PIL import Image

import idxmap
from idxmap import DatasetError, IdxError, import_dataset, open_dataset

GREY, COLOUR = pixels(6, 5), pixels(6, 5, 3)


@pytest.fixture
def top(tmp_path):
    return tmp_path / "pictures"


@pytest.fixture
def draw(top):
    def draw(name, content=GREY, **options):
        if isinstance(content, int):
            content = np.full((6, 5), content, "u1")
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(content) if isinstance(content, np.ndarray) else content
        image.save(top / name, **options)

    return draw


@pytest.fixture
def imported(top, tmp_path):
    def run(split="train", **options):
        import_dataset(top, tmp_path / "out", force=True, **options)
        return open_dataset(tmp_path / "out", split)

    return run


def test_classes_and_order(draw, imported, top):
    names = ["2/9.png", "2/010.BMP", "2/a/b.Tiff", "10/a.png", "10/B.pgm", "10/c", "train/1.gif"]
    for value, name in reversed([*enumerate(names)]):
        draw(name, value, format=None if "." in name else "PNG")
    for clutter in "Thumbs.db", "2/thumbs.db", "2/._9.png", ".git/a.png", "__MACOSX/2/a.png":
        put(top / clutter, b"junk")
    dataset = imported()
    assert dataset.images[:, 0, 0].tolist() == [*range(7)]
    assert (dataset.classes, dataset.labels.tolist()) == (
        ["2", "10", "train"],
        [0, 0, 0, 1, 1, 1, 2],
    )


def test_splits_share_their_classes_and_channels(draw, imported):
    for name in "Training/a/1.png", "Training/c/1.png", "val/1.png":
        draw(name)
    draw("test/b/1.png", COLOUR)
    for split, labels in ("train", [0, 2]), ("test", [1]), ("val", [-1]):
        dataset = imported(split)
        assert (dataset.classes, dataset.labels.tolist()) == ([*"abc"], labels)
        assert_same(dataset.images[0], COLOUR if split == "test" else np.dstack([GREY] * 3))


@pytest.mark.parametrize(
    ("folders", "labels", "classes"),
    [
        (["1", "2", "4"], [1, 2, 4], ["0", "1", "2", "3", "4"]),
        (["01", "1", "02"], [1, 1, 2], ["0", "1", "2"]),
        (["00", "01", "02"], [0, 1, 2], ["00", "01", "02"]),
        (["1", "2", "x"], [0, 1, 2], ["1", "2", "x"]),
        (["7", "4006381333931"], [0, 1], ["7", "4006381333931"]),
    ],
)
def test_numbered_folders_keep_their_numbers(draw, imported, folders, labels, classes):
    for folder in folders:
        draw(f"{folder}/a.png")
    assert (imported().labels.tolist(), imported().classes) == (labels, classes)


def test_the_folder_1_beside_pictures_without_a_class(draw, imported):
    draw("train/1/a.png")
    draw("test/a.png")
    assert (imported().labels.tolist(), imported("test").labels.tolist()) == ([1], [-1])


def test_numbered_folders_follow_the_names_that_the_target_has(draw, imported, tmp_path):
    idxmap.Dataset(pixels(2, 6, 5), [0, 1], classes=["1", "2"]).save(tmp_path / "out")
    draw("test/2/a.png")
    assert imported("test").labels.tolist() == [1]


@pytest.mark.parametrize("inner", ["{}", "seg_{}", "2024/{}"])
def test_splits_inside_the_classes(draw, imported, top, inner):
    places = [(name, split) for name in ("cat", "dog") for split in ("train", "test")]
    for name, split in places:
        draw(f"{name}/{inner.format(split)}/1.png")
    with pytest.raises(DatasetError, match=r"a split inside a class.*test/cat/1\.png"):
        imported()
    for name, split in places:
        os.renames(top / name / inner.format(split), top / split / name)
    assert (imported().labels.tolist(), imported("test").labels.tolist()) == ([0, 1], [0, 1])


def test_folders_inside_a_class_that_are_no_other_split(draw, imported):
    for name in "valid/test/1.png", "vehicle/train/1.png", "vehicle/crash_test/1.png":
        draw(f"test/{name}")
    assert imported("test").labels.tolist() == [0, 1, 1]


def test_without_classes(draw, imported):
    draw("1.png")
    assert (imported().labels.tolist(), imported().classes) == ([-1], [])


@pytest.mark.parametrize("suffix", ["png", "jpg", "tiff", "webp"])
def test_exif_rotation(draw, imported, suffix):
    upright = np.kron([[0, 255], [0, 0], [0, 0]], np.ones((8, 8))).astype("u1")
    exif = Image.Exif()
    exif[0x0112] = 6
    draw(f"a.{suffix}", np.rot90(upright).copy(), exif=exif)
    assert np.array_equal(imported(color=False).images[0] > 127, upright > 127)


def paletted(colours):
    image = Image.frombytes("P", (5, 6), (GREY % 2).tobytes())
    image.putpalette(colours)
    return image


CLEAR = np.where(GREY % 2, 255, 0).astype("u1")
RED, RED_ON_WHITE = [200, 0, 0], np.where(GREY[..., None] % 2, [200, 0, 0], 255)
MODES = {
    "one bit": ("png", GREY > 127, {}, (GREY > 127) * 255),
    "16 bits": ("png", GREY.astype("u2") * 257, {}, GREY),
    "16 bits, big-endian": ("tiff", (GREY.astype("u2") * 257).astype(">u2"), {}, GREY),
    "float": ("tiff", GREY / np.float32(255), {}, GREY),
    "grey palette": ("png", paletted([9, 9, 9, 70, 70, 70, *RED]), {}, np.where(GREY % 2, 70, 9)),
    "palette": ("png", paletted([0, 0, 0, *RED]), {"transparency": 0}, RED_ON_WHITE),
    "grey and alpha": ("png", np.dstack([GREY * 0, CLEAR]), {}, 255 - CLEAR),
    "alpha": ("png", np.dstack([COLOUR, CLEAR]), {}, COLOUR | ~CLEAR[..., None]),
    "CMYK": ("tiff", Image.fromarray(COLOUR).convert("CMYK"), {}, COLOUR),
}


@pytest.mark.parametrize(("suffix", "content", "options", "wanted"), MODES.values(), ids=MODES)
def test_modes(draw, imported, suffix, content, options, wanted):
    draw(f"a.{suffix}", content, **options)
    assert_same(imported().images[0], wanted.astype("u1"))


def test_color_and_size(draw, imported):
    draw("a/small.png", COLOUR)
    luma = COLOUR @ [0.299, 0.587, 0.114]
    assert np.abs(imported(color=False).images[0] - luma).max() < 1
    draw("b/wide.png", np.full((4, 9), 77, "u1"))
    with pytest.raises(DatasetError, match=r"wide\.png: is 4 high.*small\.png is 6.*size=\(6, 5"):
        imported()
    assert_same(imported(size=(6, 5)).images, np.array([COLOUR, np.full_like(COLOUR, 77)]))
    assert imported(size=8, color=True).images.shape == (2, 8, 8, 3)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["1.png", "a/1.png"], "pictures of its own"),
        (["train/a/1.png", "extra/a/1.png"], "looks like a split"),
        (["train/a/1.png", "training/a/1.png"], "same split"),
        (["train/1.png", "test/1.png", "extra/1.png"], "looks like a split"),
        (["pets/cat/1.png", "pets/dog/1.png"], "pets: has only folders"),
        (["train/train/a/1.png", "train/train/b/1.png"], "train.train: has only folders"),
        ([".hidden/1.png"], "no picture"),
    ],
)
def test_unclear_layouts(draw, imported, names, cause):
    for name in names:
        draw(name)
    with pytest.raises(DatasetError, match=cause):
        imported()


def test_bad_pictures_are_named(draw, imported, top, tmp_path):
    draw("a/good.png")
    sound = (top / "a" / "good.png").read_bytes()
    for content in b"", b"junk", sound[:60], sound[:50] + b"\xff" + sound[51:]:
        put(top / "a" / "z.tif", content)
        with pytest.raises(IdxError, match=r"z\.tif: cannot be read"):
            imported()
    draw("a/z.tif", GREY.astype("f4"))
    with pytest.raises(IdxError, match=r"z\.tif: .*white is unknown"):
        imported()
    draw("a/z.tif", save_all=True, append_images=[Image.fromarray(GREY)])
    with pytest.raises(IdxError, match=r"z\.tif: has several frames"):
        imported()
    assert os.listdir(tmp_path) == ["pictures"]


def test_a_folder_that_an_export_does_not_know(draw, imported, top):
    idxmap.export_dataset(idxmap.Dataset(GREY[None], [0]), top)
    draw("new/1.png")
    with pytest.raises(DatasetError, match="does not know the folder 'new'"):
        imported()


@posix_only
def test_a_loop_of_links(draw, imported, top):
    draw("a/1.png")
    (top / "a" / "up").symlink_to(top)
    with pytest.raises(DatasetError, match="up: is a link"):
        imported()


def test_splits_with_a_common_prefix(draw, imported):
    for name in "seg_train/a/1.png", "seg_train/b/1.png", "seg_test/b/1.png":
        draw(name)
    assert (imported().classes, imported("test").labels.tolist()) == (["a", "b"], [1])


def test_classes_with_a_split_in_their_names(draw, imported):
    draw("toy_train/1.png")
    draw("blood_test/1.png")
    assert imported().classes == ["blood_test", "toy_train"]


def test_the_target_is_no_class(draw, top):
    draw("z/1.png")
    for _ in range(2):
        import_dataset(top, top / "data", force=True)
    assert open_dataset(top / "data").classes == ["z"]


def test_a_target_with_pictures_is_still_a_class(draw, top):
    draw("a/1.png")
    draw("b/1.png")
    import_dataset(top, top / "a")
    assert open_dataset(top / "a").classes == ["a", "b"]


def test_force_keeps_what_was_added_to_an_export(top):
    idxmap.export_dataset(dataset := idxmap.Dataset(GREY[None], [0]), top)
    put(top / "0" / "Thumbs.db", b"junk")
    put(top / "mine.png", b"mine")
    idxmap.export_dataset(dataset, top, force=True)
    put(top / "0" / "photo.jpg", b"mine")
    with pytest.raises(DatasetError, match=r"photo\.jpg: is not from an export"):
        idxmap.export_dataset(dataset, top, force=True)
    assert (top / "0" / "photo.jpg").read_bytes() == (top / "mine.png").read_bytes() == b"mine"


@pytest.mark.parametrize("names", [["a", "con"], ["b", "a"], ["A", "a"]])
def test_folders_that_need_their_labels(top, names):
    idxmap.export_dataset(idxmap.Dataset(pixels(2, 6, 5), [0, 1], classes=names), top)
    assert sorted(os.listdir(top))[:2] == [f"0_{names[0]}", f"1_{names[1]}"]


def test_a_phones_second_frame(draw, imported):
    draw("a.jpg", 77, format="MPO", save_all=True, append_images=[Image.fromarray(GREY)])
    assert np.abs(imported().images - 77.0).max() < 2


def test_lab_as_grey(draw, imported):
    draw("a.tiff", Image.new("LAB", (5, 6), (255, 128, 128)))
    assert imported(color=False).images.min() > 250


def test_negative_values(draw, imported):
    draw("a.tiff", GREY / np.float32(255) - 0.5)
    with pytest.raises(DatasetError, match="white is unknown"):
        imported()


def test_accents_in_either_form(draw, imported):
    draw("train/e\u0301/1.png")
    draw("test/\xe9/1.png")
    assert imported().classes == ["\xe9"]


@posix_only
def test_a_dangling_link(draw, imported, top):
    draw("1.png")
    (top / "2.png").symlink_to("absent")
    with pytest.raises(FileNotFoundError, match=r"2\.png"):
        imported()


def test_color_overrides_an_export(imported, top):
    idxmap.export_dataset(idxmap.Dataset(COLOUR[None], [0]), top)
    assert imported(color=False).images.shape == (1, 6, 5)


def test_force_replaces_an_unlabelled_export(imported, top):
    for count in 3, 1:
        idxmap.export_dataset(idxmap.Dataset(pixels(count, 6, 5)), top, force=True)
    assert len(imported()) == 1


def test_a_folder_that_only_wraps_a_splits_pictures(draw, imported):
    for name in "train/n1/images/1.png", "train/n2/images/1.png", "val/images/1.png":
        draw(name)
    with pytest.raises(DatasetError, match=r"val.images: would become a class"):
        imported()
