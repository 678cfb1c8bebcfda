"""Parquet files that the datasets library writes."""

import os

import numpy as np
import pytest
from helpers import assert_same, pixels
from PIL import Image

from idxmap import IdxError, import_dataset, open_dataset

datasets = pytest.importorskip("datasets")

NAMES = ["zebra", "ant", "unused", "moth"]
IMAGES = pixels(12, 6, 5)
LABELS = [3, 0, 1] * 4


def table(images=IMAGES, labels=LABELS, picture="image", label="label", **more):
    columns = {picture: [Image.fromarray(image) for image in images], label: labels, **more}
    made = datasets.Dataset.from_dict(columns)
    return made.cast_column(label, datasets.ClassLabel(names=NAMES))


def assert_holds(dataset, images=IMAGES, labels=LABELS):
    assert_same(dataset.images, images)
    assert dataset.labels.tolist() == labels
    assert dataset.classes == NAMES


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("picture", "images"), [("image", IMAGES), ("img", pixels(12, 6, 5, 3))])
def test_one_file(picture, images):
    table(images, picture=picture).to_parquet("test.parquet", batch_size=5)
    import_dataset("test.parquet", "out")
    assert_holds(open_dataset("out", "test"), images)


def test_shards_as_the_hub_has_them():
    for index in range(11):
        shard = table().shard(11, index, contiguous=True)
        shard.to_parquet(f"repo/data/train-{index:05}-of-00011.parquet")
    table(~IMAGES).to_parquet("repo/data/validation-00000-of-00001.parquet")
    import_dataset("repo/data", "out")
    assert_holds(open_dataset("out", "train"))
    assert_holds(open_dataset("out", "val"), ~IMAGES)


def test_a_missing_shard():
    for index in 0, 2:
        table().to_parquet(f"data/train-{index:05}-of-00003.parquet")
    with pytest.raises(IdxError, match="00003"):
        import_dataset("data", "out")


def test_a_test_split_whose_labels_are_hidden():
    table(labels=[-1] * 12).to_parquet("test.parquet")
    import_dataset("test.parquet", "out")
    assert_holds(open_dataset("out", "test"), labels=[-1] * 12)


def test_fine_and_coarse_labels():
    both = table(label="fine_label", coarse_label=[0, 1] * 6)
    both.cast_column("coarse_label", datasets.ClassLabel(names=["b", "a"])).to_parquet("a.parquet")
    with pytest.raises(IdxError, match=r"fine_label.*coarse_label"):
        import_dataset("a.parquet", "out")
    import_dataset("a.parquet", "out", label_column="fine_label")
    assert_holds(open_dataset("out"))


def test_pictures_of_which_only_the_paths_are_written():
    for number, image in enumerate(IMAGES):
        Image.fromarray(image).save(f"{number}.png")
    columns = {"image": [f"{number}.png" for number in range(12)], "label": LABELS}
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=NAMES))
    datasets.Dataset.from_dict(columns, features).to_parquet("a.parquet")
    import_dataset("a.parquet", "out")
    assert_holds(open_dataset("out"))
    os.mkdir("moved")
    for name in columns["image"]:
        os.rename(name, f"moved/{name}")
    with pytest.raises(IdxError, match=r"\('FOLDER', 'a.parquet'\)"):
        import_dataset("a.parquet", "again")
    import_dataset(("moved", "a.parquet"), "again")
    assert_holds(open_dataset("again"))


@pytest.mark.parametrize("feature", ["lists", "Array2D"])
def test_images_as_numbers(feature):
    image = datasets.Array2D((6, 5), "uint8")
    if feature == "lists":
        image = datasets.Sequence(datasets.Sequence(datasets.Value("uint8")))
    features = datasets.Features(image=image, label=datasets.ClassLabel(names=NAMES))
    columns = {"image": IMAGES.tolist(), "label": LABELS}
    datasets.Dataset.from_dict(columns, features).to_parquet("a.parquet")
    import_dataset("a.parquet", "out")
    assert_holds(open_dataset("out"))


def test_three_axes_beside_columns_of_other_kinds():
    images = pixels(12, 3, 6, 5)
    features = datasets.Features(
        box=[datasets.Value("uint8")],
        image=datasets.Array3D((3, 6, 5), "uint8"),
        about={"names": datasets.Value("string")},
        label=datasets.ClassLabel(names=NAMES),
    )
    columns = {"box": [[1, 2, 3, 4]] * 12, "about": [{"names": "a"}] * 12}
    columns |= {"image": images.tolist(), "label": LABELS}
    datasets.Dataset.from_dict(columns, features).to_parquet("a.parquet")
    import_dataset("a.parquet", "out")
    assert_holds(open_dataset("out"), images)


def test_all_shards_give_the_depth():
    dim, bright = np.array([[[[0, 819]]], [[[819, 4095]]]], "u2")
    table(dim, [0]).to_parquet("data/train-00000-of-00001.parquet")
    table(bright, [0]).to_parquet("data/test-00000-of-00001.parquet")
    import_dataset("data", "out")
    assert open_dataset("out", "train").images.tolist() == [[[0, 51]]]
    assert open_dataset("out", "test").images.tolist() == [[[51, 255]]]
