"""Several augmentations of the same samples."""

import pickle

import numpy as np
import pytest
from helpers import assert_same, pixels
from reference_steps import augmented

from idxmap import Dataset
from idxmap.augment import Crop, Erase, Flip

IMAGES = pixels(23, 9, 8)
DATASET = Dataset(IMAGES, np.arange(23) % 5)
VIEWS = [[Crop(6, 2), Flip()], [Crop(6, 2), Flip()], [Erase()], []]


def test_each_view_has_the_same_samples_and_its_own_draws():
    batches = DATASET.batches(7, seed=4, views=VIEWS, dtype="native", positions=True)
    for epoch in range(2):
        images, labels, positions = zip(*pickle.loads(pickle.dumps(batches)), strict=True)
        order = np.concatenate(positions)
        assert_same(np.concatenate(labels), DATASET.labels[order])
        views = [np.concatenate(parts) for parts in zip(*images, strict=True)]
        for view, steps in enumerate(VIEWS):
            assert_same(views[view], augmented(IMAGES[order], steps, 4, epoch, view))
        assert (views[0] != views[1]).any()
        batches.set_epoch(epoch + 1)


@pytest.mark.parametrize(
    "options",
    [{}, {"rank": 1, "world_size": 2}, {"start": 2, "one_hot": True}, {"shuffle": "blocks"}],
    ids=str,
)
def test_one_view_is_what_augment_gives(options):
    with_views = DATASET.batches(5, seed=1, views=VIEWS[:1], **options)
    with_augment = DATASET.batches(5, seed=1, augment=VIEWS[0], **options)
    for ((view,), y), (x, labels) in zip(with_views, with_augment, strict=True):
        assert_same(view, x)
        assert_same(y, labels)


@pytest.mark.parametrize("views", [[], [Flip(), Flip()], Flip(), 2, [["flip"]]], ids=str)
def test_views_are_lists_of_steps(views):
    with pytest.raises(TypeError, match="list of steps"):
        DATASET.batches(views=views)


def test_a_wrong_step_is_reported_of_the_argument_that_has_it():
    with pytest.raises(TypeError, match=r"^each view must be .* not <class"):
        DATASET.batches(views=[[Flip]])
    with pytest.raises(TypeError, match=r"^augment must be .* not \[\[Flip\(\)\], \[\]\]"):
        DATASET.batches(augment=[[Flip()], []])


def test_views_and_augment_are_not_combined():
    with pytest.raises(ValueError, match="not both"):
        DATASET.batches(views=VIEWS, augment=[Flip()])


def test_views_are_shown():
    batches = DATASET.batches(4, seed=0, views=VIEWS[1:3])
    assert "[Crop(size=6, padding=2), Flip()], [Erase()]" in repr(batches)
    assert batches._repr_html_().count("<figure") == 8


def test_a_loader_gives_a_tensor_for_each_view():
    pytest.importorskip("torch")
    from idxmap.torch import Loader

    loader = Loader(DATASET, 7, seed=2, views=VIEWS)
    for (tensors, y), (arrays, labels) in zip(
        loader, DATASET.batches(7, seed=2, views=VIEWS), strict=True
    ):
        assert_same(y.numpy(), labels)
        for tensor, array in zip(tensors, arrays, strict=True):
            assert_same(tensor.numpy(), array[:, None])


@pytest.mark.parametrize("options", [{}, {"collate_fn": list}, {"batch_size": None}], ids=str)
def test_a_data_loader_gives_the_views_of_each_sample(options):
    torch = pytest.importorskip("torch")
    from idxmap.torch import TorchDataset

    dataset = TorchDataset(DATASET, views=[[Flip()], [Flip()], [Flip(1)]], normalize=False)
    torch.manual_seed(0)
    found = list(torch.utils.data.DataLoader(dataset, **{"batch_size": 23, **options}))
    if options:
        found = [torch.utils.data.default_collate(found[0] if len(found) == 1 else found)]
    (((first, second, flipped), labels),) = found
    assert_same(labels.numpy(), DATASET.labels)
    assert_same(flipped.numpy(), IMAGES[:, None, :, ::-1].astype("f4"))
    assert not torch.equal(first, second)
    assert torch.equal(first + first.flip(-1), second + second.flip(-1))
