"""Arrays as people have them, given to an import or a Writer."""

import os
from importlib.util import find_spec

import numpy as np
import pytest
from helpers import assert_same, pixels, posix_only

import idxmap
from idxmap import DatasetError, import_dataset, open_dataset

IMAGES, LABELS = pixels(4, 2, 5, 3), np.array([1, 0, 2, 1])


def test_unnamed_arrays_with_a_column_of_labels(tmp_path):
    np.savez(tmp_path / "a.npz", LABELS[:, None], IMAGES.reshape(4, -1))
    import_dataset(tmp_path / "a.npz", tmp_path / "out", shape=(2, 5, 3))
    assert_same((dataset := open_dataset(tmp_path / "out")).images, IMAGES)
    assert dataset.labels.tolist() == LABELS.tolist()


@pytest.mark.parametrize("dtype", ["O", "S", "T"])
def test_labels_of_other_types(tmp_path, dtype):
    if dtype == "T" and not hasattr(np.dtypes, "StringDType"):
        pytest.skip("needs NumPy 2")
    import_dataset((IMAGES, LABELS.astype(dtype)), tmp_path)
    assert open_dataset(tmp_path).labels.tolist() == LABELS.tolist()


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ([b"\xe9"] * 4, "not UTF-8"),
        (np.array(["a", "b", np.nan, "a"], object), "integers or names"),
        (np.fromiter([[0, 1]] * 4, object), "integers or names"),
    ],
    ids=range(3),
)
def test_bad_labels(tmp_path, labels, cause):
    with pytest.raises(DatasetError, match=cause):
        import_dataset((IMAGES, labels), tmp_path)


def test_a_shape_does_not_move_axes(tmp_path):
    with pytest.raises(DatasetError, match=r"scramble.*np\.transpose"):
        import_dataset((IMAGES, LABELS), tmp_path, shape=(3, 2, 5))
    import_dataset((IMAGES[..., :1], LABELS), tmp_path, shape=(1, 2, 5))
    assert_same(open_dataset(tmp_path).images, IMAGES[:, None, ..., 0])


def test_a_pair_in_the_home_folder(tmp_path, monkeypatch):
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(tmp_path))
    np.save(tmp_path / "x.npy", IMAGES)
    import_dataset(("~/x.npy", LABELS), "~/out")
    assert_same(open_dataset(tmp_path / "out").images, IMAGES)


def test_an_empty_list_does_not_set_a_writers_type(tmp_path):
    with idxmap.Writer(tmp_path / "a") as out:
        out.append([])
        with pytest.raises(idxmap.IdxError, match="list of rows, found generator"):
            out.append(image for image in IMAGES)
        out.append(IMAGES)
        out.append(np.array([]))
    assert_same(idxmap.load(tmp_path / "a"), IMAGES)


@pytest.mark.parametrize("row", [[0.5, 0.5], [1, 1]])
def test_rows_that_are_not_one_hot(tmp_path, row):
    with pytest.raises(DatasetError, match="one-hot"):
        import_dataset((IMAGES, [row] * 4), tmp_path)


def test_arrays_with_and_without_a_split(tmp_path):
    np.savez(tmp_path / "a.npz", x=IMAGES, x_test=IMAGES)
    with pytest.raises(DatasetError, match="expected arrays such as"):
        import_dataset(tmp_path / "a.npz", tmp_path / "out")


@pytest.mark.parametrize(
    ("arrays", "key"),
    [
        ({"imgs": IMAGES, "labs": LABELS}, "labs"),
        ({"x": IMAGES, "y": LABELS, "is_valid": LABELS > 0}, "is_valid"),
        ({"x": IMAGES, "y": LABELS, "tx": IMAGES[:2], "ty": LABELS[:2]}, "tx"),
        ({"x": IMAGES, "y": LABELS, "flat": IMAGES[:2].reshape(2, -1)}, "flat"),
        ({"x": IMAGES, "y": LABELS, "test_idx": [3]}, "test_idx"),
        ({"x_train": IMAGES, "y_train": LABELS, "x_test": IMAGES[:3], "t": LABELS[:3]}, "t"),
        ({"x": IMAGES, "gnd": LABELS[None]}, "gnd"),
        ({"x": IMAGES, "gnd": np.eye(11)[LABELS].T}, "gnd"),
        ({"x_train": IMAGES, "gnd": [*LABELS, 0, 1], "x_test": IMAGES[:2]}, "gnd"),
    ],
    ids=range(9),
)
def test_an_array_that_fits_the_images_is_never_left_out(tmp_path, arrays, key):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(DatasetError, match=f"the array '{key}' .* x_train, y_train, x_test and"):
        import_dataset(tmp_path / "a.npz", tmp_path / "out")
    np.savez(tmp_path / "a.npz", x=IMAGES, y=LABELS)
    import_dataset(tmp_path / "a.npz", tmp_path / "out")
    assert open_dataset(tmp_path / "out").labels.tolist() == LABELS.tolist()


def test_labelled_images_of_another_size_are_a_split(tmp_path):
    extra = pixels(2, 9, 9)
    np.savez(tmp_path / "a.npz", x_train=IMAGES, y_train=LABELS, x_extra=extra, y_extra=LABELS[:2])
    import_dataset(tmp_path / "a.npz", tmp_path / "out")
    assert_same(open_dataset(tmp_path / "out", "extra").images, extra)


def test_arrays_that_fit_no_image_are_left_out(tmp_path):
    others = {"mean": IMAGES[0], "label_names": ["a", "b", "c"], "version": 2}
    np.savez(tmp_path / "a.npz", x_train=IMAGES, y_train=LABELS, x_test=IMAGES[:2], **others)
    import_dataset(tmp_path / "a.npz", tmp_path / "out")
    assert open_dataset(tmp_path / "out").labels.tolist() == LABELS.tolist()
    assert_same(open_dataset(tmp_path / "out", "test").images, IMAGES[:2])


def test_an_array_that_fits_the_labels_is_never_left_out(tmp_path):
    np.savez(path := tmp_path / "a.npz", y=LABELS, split=LABELS > 0)
    with pytest.raises(DatasetError, match="the array 'split'"):
        import_dataset((IMAGES, path), tmp_path / "out")
    np.savez(path, x=IMAGES, y=LABELS)
    import_dataset((IMAGES, path), tmp_path / "out")
    assert open_dataset(tmp_path / "out").labels.tolist() == LABELS.tolist()


def test_a_lone_split_in_fortran_order(tmp_path):
    images = np.asfortranarray(pixels(1500, 28, 28))
    np.savez(tmp_path / "a.npz", x_test=images)
    import_dataset(tmp_path / "a.npz", tmp_path / "out")
    assert_same(open_dataset(tmp_path / "out", "test").images, np.ascontiguousarray(images))


@posix_only
def test_a_device_as_the_source(tmp_path):
    with pytest.raises(idxmap.IdxError, match="pipe or a device"):
        import_dataset(os.devnull, tmp_path)


def test_notes_for_images_of_another_shape(tmp_path):
    idxmap.Dataset(pixels(4, 3, 3, 3), LABELS, channels="first").save(tmp_path)
    idxmap.save(tmp_path / "train-images-idx3-ubyte.gz", IMAGES)
    assert "channels first" not in repr(open_dataset(tmp_path))


def test_a_failure_on_a_gzip_thread_is_raised(tmp_path, monkeypatch):
    def run_out_of_memory(*arguments, **options):
        raise MemoryError

    monkeypatch.setattr("zlib.compressobj", run_out_of_memory)
    if find_spec("zlib_ng"):
        monkeypatch.setattr("zlib_ng.zlib_ng.compressobj", run_out_of_memory)
    with pytest.raises(MemoryError):
        import_dataset((IMAGES, LABELS), tmp_path)
    assert not os.listdir(tmp_path)


def test_scales_are_compared_whatever_the_containers(tmp_path):
    idxmap.save(tmp_path / "train-images-idx3-ubyte.gz", IMAGES.astype("f4") - 100.5)
    idxmap.save(tmp_path / "train-labels-idx1-ubyte", LABELS.astype("u1"))
    with pytest.raises(DatasetError, match="one type and scale"):
        import_dataset((IMAGES, LABELS), tmp_path, split="test")
