"""Checks of KerasDataset that test_keras.py runs in a process for each back end."""

import pickle

import keras
import numpy as np
import pytest
from helpers import assert_same, pixels
from keras import ops

import idxmap
from idxmap.augment import Affine, Flip
from idxmap.keras import KerasDataset

COUNT = 100
WORKERS = {
    "alone": {},
    "threads": {"workers": 2},
    "processes": {"workers": 2, "use_multiprocessing": True},
}
with_any_workers = pytest.mark.parametrize("workers", WORKERS.values(), ids=WORKERS)


@pytest.fixture
def numbered():
    """An image's first row is its position. The second is black on the left, unless flipped."""
    images = np.zeros((COUNT, 2, 2), np.uint8)
    images[:, 0] = np.arange(COUNT)[:, None]
    images[:, 1, 1] = 1
    return idxmap.Dataset(images, np.arange(COUNT) % 4)


class Tally(keras.layers.Layer):
    """Counts how often each sample was trained on, and how often flipped."""

    def build(self, shape):
        self.seen = self.add_weight(shape=(2, COUNT), initializer="zeros", trainable=False)

    def call(self, x, training=False):
        if training:
            which = ops.one_hot(ops.cast(x[:, 0, 0, 0], "int32"), COUNT)
            flipped = which * x[:, 1, 0]
            self.seen.assign_add(ops.sum(ops.stack([which, flipped]), axis=1))
        return x


def compiled(*layers):
    model = keras.Sequential([*layers, keras.layers.Flatten(), keras.layers.Dense(4)])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("sgd", loss, metrics=["accuracy"])
    return model


@with_any_workers
@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize("built", [True, False])
def test_each_epoch_has_every_sample_once_and_new_draws(numbered, workers, shuffle, built):
    tally = Tally()
    model = compiled(*[keras.Input((2, 2, 1))][:built], tally)
    totals = [np.zeros((2, COUNT))]
    note = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: totals.append(tally.seen.numpy()))
    train = KerasDataset(numbered, 16, shuffle=True, normalize=False, augment=[Flip()], **workers)
    model.fit(train, epochs=3, shuffle=shuffle, callbacks=[note], verbose=0)
    epochs = np.diff(totals, axis=0)
    assert epochs[:, 0].tolist() == [[1] * COUNT] * 3
    assert len({flips.tobytes() for flips in epochs[:, 1]}) == 3


def test_steps_per_epoch_may_name_all_batches(numbered):
    tally = Tally()
    train = KerasDataset(numbered, 16, seed=0, normalize=False)
    compiled(tally).fit(train, epochs=3, steps_per_epoch=len(train), verbose=0)
    assert tally.seen.numpy()[0].tolist() == [3] * COUNT


@with_any_workers
@pytest.mark.parametrize(
    "options", [{"shuffle": True}, {"seed": 0}, {"weights": "balanced"}], ids=str
)
@pytest.mark.parametrize("built", [True, False])
def test_predictions_are_in_the_order_of_the_dataset(numbered, workers, options, built):
    model = keras.Sequential([*[keras.Input((2, 2, 1))][:built], keras.layers.Flatten()])
    data = KerasDataset(numbered, 16, normalize=False, **options, **workers)
    for _ in range(2):
        assert model.predict(data, verbose=0)[:, 0].tolist() == list(range(COUNT))


def test_predictions_are_in_order_under_a_subclass_that_calls_no_hook_of_ours(numbered):
    class Noting:
        has_begun = False

        def on_epoch_begin(self):
            self.has_begun = True

    class Own(Noting, KerasDataset):
        pass

    class Child(Own):
        pass

    data = Child(numbered, 16, seed=0, normalize=False)
    model = keras.Sequential([keras.layers.Flatten()])
    assert model.predict(data, verbose=0)[:, 0].tolist() == list(range(COUNT))
    assert data.has_begun


@with_any_workers
def test_evaluating_and_validating_score_as_arrays_do(numbered, workers):
    model = compiled()
    test = KerasDataset(numbered, 16, shuffle=True, **workers)
    history = model.fit(
        KerasDataset(numbered, seed=0), epochs=2, validation_data=test, verbose=0
    ).history
    x, y = numbered.arrays()
    expected = model.evaluate(x[..., None], y, verbose=0)
    assert model.evaluate(test, verbose=0) == pytest.approx(expected, rel=1e-4)
    assert [history["val_loss"][-1], history["val_accuracy"][-1]] == pytest.approx(
        expected, rel=1e-4
    )


def test_the_batches_are_those_of_batches():
    ds = idxmap.Dataset(pixels(50, 6, 5), np.arange(50) % 3)
    options = {"seed": 3, "epoch": 2, "augment": [Affine(20)], "mean": 0.5, "one_hot": True}
    batches = ds.batches(16, **options)
    data = KerasDataset(ds, 16, **options)
    for _ in range(2):
        data = pickle.loads(pickle.dumps(data))
        for number, (x, y) in reversed(list(enumerate(batches))):
            assert_same(data[number][0], x[..., None])
            assert_same(data[number][1], y)
        data.on_epoch_end()
    with pytest.raises(IndexError):
        data[4]


def test_each_loop_is_the_next_epoch(numbered):
    options = {"seed": 3, "augment": [Flip()]}
    batches = numbered.batches(16, **options)
    data = KerasDataset(numbered, 16, **options)
    for _ in range(3):
        for (x, y), (images, labels) in zip(data, batches, strict=True):
            assert_same(x, images[..., None])
            assert_same(y, labels)


@pytest.mark.parametrize("channels", ["first", "last"])
def test_channels_come_last(channels):
    images = pixels(4, 6, 5, 3)
    stored = np.moveaxis(images, -1, 1) if channels == "first" else images
    x, _ = KerasDataset(idxmap.Dataset(stored, channels=channels), dtype="native")[0]
    assert_same(x, images)


def test_views_are_the_inputs_of_a_model(numbered):
    inputs = [keras.Input((2, 2, 1)), keras.Input((2, 2, 1))]
    model = keras.Model(inputs, keras.layers.Concatenate(axis=1)(inputs))
    found = model.predict(
        KerasDataset(numbered, seed=0, dtype="native", views=[[], [Flip(1)]]), verbose=0
    )
    expected = np.concatenate([numbered.images, numbered.images[:, :, ::-1]], axis=1)
    assert found[..., 0].tolist() == expected.tolist()


def test_keras_seed_fixes_the_order(numbered):
    orders = []
    for seed in 1, 1, 2:
        keras.utils.set_random_seed(seed)
        orders.append(KerasDataset(numbered, shuffle=True)[0][0].tobytes())
    assert orders[0] == orders[1] != orders[2]


@pytest.mark.parametrize("option", ["positions", "start"])
def test_options_that_keras_would_misread_are_refused(numbered, option):
    with pytest.raises(ValueError, match=f"Leave out {option}"):
        KerasDataset(numbered, **{option: 1})


def test_an_unknown_role_is_refused(numbered):
    with pytest.raises(ValueError, match="shuffle=True"):
        KerasDataset(numbered)


@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize("steps", [1, 5])
def test_short_epochs_see_every_sample_before_the_order_changes(numbered, steps, shuffle):
    tally = Tally()
    train = KerasDataset(numbered, 10, seed=0, normalize=False)
    model = compiled(tally)
    model.fit(train, epochs=20 // steps, steps_per_epoch=steps, shuffle=shuffle, verbose=0)
    assert tally.seen.numpy()[0].tolist() == [2] * COUNT


@pytest.mark.parametrize("hook", ["on_epoch_end", "on_train_batch_end"])
def test_predicting_from_a_callback(numbered, hook):
    def predict(*_, **__):
        assert reader.predict(train, verbose=0)[:, 0].tolist() == list(range(COUNT))

    tally = Tally()
    reader = keras.Sequential([keras.layers.Flatten()])
    train = KerasDataset(numbered, 25, seed=0, normalize=False)
    callback = keras.callbacks.LambdaCallback(**{hook: predict})
    compiled(tally).fit(train, epochs=4, steps_per_epoch=2, callbacks=[callback], verbose=0)
    assert tally.seen.numpy()[0].tolist() == [2] * COUNT


def test_loops_and_fit_share_one_count_of_epochs(numbered):
    class Noting(KerasDataset):
        def __getitem__(self, index):
            x, y, positions = super().__getitem__(index)
            orders.append(tuple(positions))
            return x, y

    orders = []
    data = Noting(numbered, COUNT, seed=0, positions=True)
    for _ in range(3):
        ((_, labels),) = data
    assert labels.tolist() == [position % 4 for position in orders[-1]]
    by_loops = set(orders)
    orders.clear()
    compiled().fit(data, epochs=2, verbose=0)
    assert len(by_loops) == 3 and len(set(orders)) >= 2 and by_loops.isdisjoint(orders)


def test_two_loops_at_once_are_two_epochs(numbered):
    data = KerasDataset(numbered, 10, seed=0, dtype="native")
    both = np.hstack(
        [[a[:, 0, 0, 0], b[:, 0, 0, 0]] for (a, _), (b, _) in zip(data, data, strict=True)]
    )
    assert np.sort(both).tolist() == [list(range(COUNT))] * 2
    assert both[0].tolist() != both[1].tolist()


def test_several_processes_need_a_seed(numbered, monkeypatch):
    unseeded = KerasDataset(numbered, shuffle=True)
    if keras.backend.backend() == "jax":
        monkeypatch.setattr("jax.process_count", lambda: 2)
    elif keras.backend.backend() == "torch":
        monkeypatch.setattr("torch.distributed.is_initialized", lambda: True)
        monkeypatch.setattr("torch.distributed.get_world_size", lambda: 2)
    else:
        monkeypatch.setenv("TF_CONFIG", '{"cluster": {"worker": ["a", "b"]}}')
    with pytest.raises(ValueError, match="pass a seed"):
        unseeded[0]
    for options in {"seed": 0}, {"shuffle": False}, {"shuffle": True, "rank": 0, "world_size": 1}:
        assert len(KerasDataset(numbered, **options)[0][1]) == 64
