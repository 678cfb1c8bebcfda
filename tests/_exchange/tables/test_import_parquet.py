"""Parquet files that pyarrow writes."""

import json

import numpy as np
import pytest
from helpers import assert_same, pixels

from idxmap import IdxError, import_dataset, open_dataset

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def imported(table):
    pq.write_table(table, "a.parquet")
    import_dataset("a.parquet", "out")
    return open_dataset("out")


@pytest.mark.parametrize(
    ("shape", "permutation", "intended"),
    [
        ((2, 8), None, "nab->nab"),
        ((2, 8), [1, 0], "nab->nba"),
        ((4, 4), [1, 0], "nab->nba"),
        ((3, 4, 5), None, "nabc->nabc"),
        ((3, 4, 5), [2, 0, 1], "nabc->ncab"),
    ],
)
def test_a_tensor_has_the_shape_that_it_declares(shape, permutation, intended):
    stored = pixels(1100, *shape)
    kind = pa.fixed_shape_tensor(pa.uint8(), shape, permutation=permutation)
    cells = pa.FixedSizeListArray.from_arrays(stored.ravel(), stored[0].size)
    table = pa.table({"x": pa.ExtensionArray.from_storage(kind, cells), "label": [0, 1] * 550})
    assert_same(imported(table).images, np.einsum(intended, stored).copy())


def test_class_names_beside_a_list_and_a_column_without_a_feature():
    features = {"image": [{"dtype": "uint8"}], "label": {"names": ["zebra", "ant"]}}
    notes = {"huggingface": json.dumps({"info": {"features": features}})}
    columns = {"image": [[1, 2, 3, 4]] * 2, "label": [1, 0], "id": [7, 9]}
    dataset = imported(pa.table(columns, metadata=notes))
    assert (dataset.classes, dataset.labels.tolist()) == (["zebra", "ant"], [1, 0])


def test_two_columns_that_may_hold_the_images():
    columns = {"mask": [[0, 1, 1, 0]], "scan": [[1, 2, 3, 4]], "label": [0]}
    with pytest.raises(IdxError, match=r"mask, scan\. Name one of them 'image'"):
        imported(pa.table(columns))
    renamed = pa.table(columns).rename_columns(["mask", "image", "label"])
    assert imported(renamed).images.tolist() == [[[1, 2], [3, 4]]]


def test_a_pointer_in_place_of_a_shard(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.parquet").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(IdxError, match="git lfs pull"):
        import_dataset("in", "out")
