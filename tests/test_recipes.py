"""The code of the tutorial and of the recipes runs as written, and does what the pages say."""

import gzip
import io
import multiprocessing
import os
import pickle
import re
import shlex
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from helpers import FASHION, ROOT, assert_same, needs_fashion, pixels, put, run_command
from PIL import Image

import idxmap

ONLINE, OFFLINE, TORCH = "With the internet", "Without the internet", "Go on with PyTorch"


def sections(page, language="python"):
    """The blocks of code under each heading that has some."""
    _, *parts = re.split(r"(?m)^##+ (.*)\n", (ROOT / "docs" / page).read_text("utf-8"))
    blocks = (re.findall(rf"(?ms)^```{language}\n(.*?)^```", text) for text in parts[1::2])
    return {heading: code for heading, code in zip(parts[::2], blocks, strict=True) if code}


TUTORIAL, RECIPES = sections("tutorial.md"), sections("recipes.md")
TESTED = set()


def run(blocks, names=None):
    names = {} if names is None else names
    for block in blocks:
        exec(compile(block, "<manual>", "exec"), names)
    return names


def follow_tutorial(*left_out):
    return run(block for title, code in TUTORIAL.items() if title not in left_out for block in code)


def recipe(heading):
    """Give a test a recipe's blocks as `code`."""
    TESTED.add(heading)
    return pytest.mark.parametrize("code", [RECIPES[heading]], ids=["recipe"])


def needs(*modules):
    missing = [module for module in modules if not find_spec(module)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {' and '.join(missing)}")


def apart(function, *arguments):
    """Call in a new process: frameworks start threads and set globals, and other tests fork."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply_async(function, arguments).get(timeout=300)


def put_learnable(folder):
    """Ten classes of coarse patterns in noise, of which every 20th test label is wrong."""
    patterns = np.kron(pixels(10, 4, 4) // 128 * 150, np.ones((7, 7), "u1"))
    for prefix, count in ("train", 1000), ("t10k", 200):
        labels = np.random.default_rng(count).permutation(count) % 10
        images = patterns[labels] + pixels(count, 28, 28, seed=count) // 3
        if prefix == "t10k":
            labels[::20] = (labels[::20] + 1) % 10
        put(folder / f"{prefix}-images-idx3-ubyte.gz", images)
        put(folder / f"{prefix}-labels-idx1-ubyte.gz", labels.astype("u1"))
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def rows(*views):
    return sorted(row for view in views for row in view.indices.tolist())


def class_counts(views):
    return np.array([np.bincount(view.labels, minlength=10) for view in views])


@pytest.fixture(autouse=True)
def _surroundings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # For `apart`: on a busy machine, threads make small matrix products many times slower.
    for library in "OMP", "OPENBLAS":
        monkeypatch.setenv(f"{library}_NUM_THREADS", "1")


@pytest.fixture
def fashion_on_mirror(publish, tmp_path):
    publish("fashion-mnist", put_learnable(tmp_path / "published"))


@pytest.fixture
def mnist():
    put_learnable(Path(os.environ["IDXMAP_DATA_DIR"], "mnist"))


def assert_tutorial_holds(names):
    train, validation, test = names["train"], names["validation"], names["test"]
    assert rows(train, validation) == list(range(len(names["data"])))
    assert len(train) == 9 * len(validation)
    assert abs(names["x_validation"].mean()) < 0.05
    assert abs(names["x_validation"].std() - 1) < 0.05
    assert len({draw.tobytes() for draw in names["draws"]}) == 16
    assert len(names["mistakes"]) == round((1 - names["accuracy"]) * len(test)) > 0
    for sheet, image in [
        ("samples", names["data"][0][0]),
        ("augmented", names["draws"][0]),
        ("mistakes", names["mistakes"][0][0]),
    ]:
        with Image.open(f"tutorial-{sheet}.png") as picture:
            assert_same(np.asarray(picture)[8:120:4, 8:120:4, 0], image)


def tutorial_accuracy(*left_out):
    names = follow_tutorial(*left_out)
    assert_tutorial_holds(names)
    sys.stdout.flush()
    return names["accuracy"]


@pytest.mark.training
def test_tutorial_offline():
    assert apart(tutorial_accuracy, ONLINE, TORCH) > 0.9


def test_tutorial_with_a_download(fashion_on_mirror):
    names = follow_tutorial(OFFLINE, TORCH)
    assert_tutorial_holds(names)
    assert rows(names["mistakes"]) == list(range(0, 200, 20))
    assert names["data"].classes[9] == "Ankle boot"


def test_tutorial_download_command(fashion_on_mirror):
    (command,) = sections("tutorial.md", "sh")[ONLINE]
    assert run_command(*shlex.split(command)[1:]) == 0
    assert [len(part) for part in idxmap.load_splits("fashion-mnist")] == [900, 100, 200]


@needs("torch")
def test_tutorial_goes_on_with_pytorch(fashion_on_mirror):
    names = follow_tutorial(OFFLINE)
    names["batches"].set_epoch(0)
    x, y = next(iter(names["batches"]))
    assert_same(names["images"].numpy(), x.reshape(64, 1, 28, 28))
    assert_same(names["labels"].numpy(), y)


@pytest.mark.training
@needs_fashion
def test_tutorial_shows_what_fashion_mnist_gives(capfd):
    folder = Path(os.environ["IDXMAP_DATA_DIR"], "fashion-mnist")
    for path in FASHION.glob("*.gz"):
        put(folder / path.name, path.read_bytes())
    accuracy = apart(tutorial_accuracy, OFFLINE, TORCH)
    printed, shown = capfd.readouterr().out.replace("\r", ""), sections("tutorial.md", "text")
    for heading in "Look at it", "Split it", "Make batches":
        assert shown[heading][0] in printed
    stated = float(re.search(r"[\d.]+", shown["Score it"][0])[0])
    assert 100 * accuracy == pytest.approx(stated, abs=1)


def keras_results(code):
    import keras

    keras.utils.set_random_seed(0)
    names = run(code)
    return names["accuracy"], (names["guesses"] == names["test"].labels).mean()


@pytest.mark.training
@recipe("Train with Keras")
@pytest.mark.parametrize(
    "backend",
    [pytest.param(name, marks=needs("keras", name)) for name in ("jax", "torch", "tensorflow")],
)
def test_keras(code, backend, mnist, monkeypatch, tmp_path):
    monkeypatch.setenv("KERAS_BACKEND", backend)
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    accuracy, share_of_right_guesses = apart(keras_results, code)
    assert accuracy == pytest.approx(0.95, abs=0.02)
    assert share_of_right_guesses == pytest.approx(accuracy)


def subclass_results(code):
    import keras

    names = run(code)
    same = keras.Sequential([keras.layers.Identity()])
    same.compile(loss="mse")
    even = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(10, None, False, "zeros")])
    even.compile(loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    losses = same.evaluate(names["for_autoencoder"]), even.evaluate(names["weighted"])
    return losses, float((names["train"].labels == 9).mean())


@needs("keras", "torch")
@recipe("Change what Keras gets")
def test_keras_subclasses(code, mnist):
    losses, share_of_nines = apart(subclass_results, code)
    assert losses == pytest.approx((0, np.log(10) * (1 + 2 * share_of_nines)), rel=1e-3)


def two_view_results(code):
    names = run(code)
    return names["losses"], names["accuracy"]


@pytest.mark.training
@needs("torch")
@recipe("Train on two views")
def test_two_views(code, mnist):
    losses, accuracy = apart(two_view_results, code)
    assert losses[-1] < losses[0]
    assert accuracy > 0.8


@recipe("Keep a few labels a class")
def test_a_few_labels(code, mnist):
    names = run(code)
    train, labelled, unlabelled = names["train"], names["labelled"], names["unlabelled"]
    assert class_counts([labelled]).tolist() == [[10] * 10]
    assert rows(labelled, unlabelled) == rows(train)
    assert set(unlabelled.labels) == {-1}
    assert_same(labelled.labels, train.labels[labelled.indices])
    assert names["weak"].shape == names["strong"].shape == (448, 28, 28)
    assert (names["weak"] != names["strong"]).any()


def watch_jax(code):
    """The accuracy, and how often JAX traced the loss to compile it."""
    import jax

    traces, grad = [], jax.grad
    jax.grad = lambda function: traces.append(function) or grad(function)
    return run(code)["accuracy"], len(traces)


@pytest.mark.training
@recipe("Train with JAX")
@needs("jax")
def test_jax(code, mnist):
    assert apart(watch_jax, code) == (pytest.approx(0.95, abs=0.02), 1)


@recipe("Train with scikit-learn")
@needs("sklearn")
def test_scikit_learn(code, mnist):
    assert run(code)["accuracy"] == pytest.approx(0.95, abs=0.02)


@recipe("Cross-validate with k folds")
@needs("sklearn")
def test_k_folds(code, mnist):
    names = run(code)
    assert len(names["scores"]) == 5
    assert min(names["scores"]) > 0.95
    held = [validation for _, validation in names["folds"]]
    assert class_counts(held).tolist() == [[20] * 10] * 5
    for views in held, *names["folds"]:
        assert rows(*views) == list(range(1000))


def watch_lightning(code):
    names = run(code)
    return names["accuracy"], names["trainer"].global_step


@pytest.mark.training
@recipe("Train with Lightning")
@needs("lightning")
def test_lightning(code, mnist):
    accuracy, steps = apart(watch_lightning, code)
    assert accuracy > 0.95
    assert steps == 3 * 15


@recipe("Share data among federated clients")
def test_federated_shares(code, mnist):
    names = run(code)
    assert rows(*names["even"]) == rows(*names["uneven"]) == list(range(1000))
    assert class_counts(names["even"]).tolist() == [[10] * 10] * 10

    def skew(shares):
        """How much of a class its largest holder has, on average."""
        return class_counts(shares).max(axis=0).mean() / 100

    low, high = (names["dirichlet_shares"](names["train"], 10, alpha) for alpha in (0.1, 100))
    assert skew(low) > skew(names["uneven"]) > 0.3 > 0.2 > skew(high)
    share = max(names["uneven"], key=len)
    share.save("share")
    for copy in pickle.loads(pickle.dumps(share)), idxmap.open_dataset("share"):
        assert_same(copy.images, share.images)


@recipe("Make split MNIST")
def test_split_mnist(code, mnist):
    names = run(code)
    assert len(names["tasks"]) == len(names["stages"]) == 5
    for number, (task, stage) in enumerate(zip(names["tasks"], names["stages"], strict=True)):
        for view, whole in zip(task, (names["train"], names["test"]), strict=True):
            chosen = whole.labels // 2 == number
            assert_same(view.images, whole.images[chosen])
            assert_same(view.labels, whole.labels[chosen] % 2)
        assert set(stage[0].labels) == {2 * number, 2 * number + 1}
        assert set(stage[1].labels) == set(range(2 * number + 2))


@recipe("Make permuted MNIST")
def test_permuted_mnist(code, mnist):
    names = run(code)
    whole = idxmap.concat([names["train"], names["test"]])
    tasks = [idxmap.concat(task) for task in names["tasks"]]
    assert len({data.images.tobytes() for data in [whole, *tasks]}) == 4

    def columns(data):
        """Each pixel's values in all the images of both splits, wherever that pixel lies."""
        return sorted(column.tobytes() for column in data.images.reshape(-1, 784).T)

    for task in tasks:
        assert columns(task) == columns(whole)
        assert_same(task.labels, whole.labels)


@recipe("Use your own pictures")
def test_own_pictures(code):
    for name, colour in ("cat", (200, 60, 20)), ("dog", (20, 120, 200)):
        Path("photos", name).mkdir(parents=True)
        for number in range(25):
            picture = Image.new("RGB", (40 + number, 50), colour)
            picture.save(f"photos/{name}/{number}.{'jpg' if number % 2 else 'png'}")
    names = run(code)
    assert names["pets"].classes == ["cat", "dog"]
    assert names["validation"].stats().class_counts.tolist() == [5, 5]
    batches = list(names["batches"])
    assert [x.shape for x, _ in batches] == [(32, 32, 32, 3), (8, 32, 32, 3)]
    for x, y in batches:
        wanted = np.array([[1, -1, -1], [-1, 1, 1]])[y]
        np.testing.assert_allclose(x[:, 16, 16], wanted, atol=0.1)
    wrong = names["wrong"]
    assert len(wrong) == 2
    for name, label in zip(wrong.files, wrong.labels, strict=True):
        assert Path("photos", name).is_file() and name.startswith(wrong.classes[label])
    Image.new("RGB", (9, 9)).save("photos/cat/0 new.png")
    shutil.rmtree("pets")
    again = run(code)
    for part in "stable_train", "stable_validation":
        assert set(again[part].files) - {"cat/0 new.png"} == set(names[part].files) != set()


@recipe("Import from Hugging Face")
@needs("datasets")
def test_hugging_face(code, monkeypatch):
    import datasets

    images = pixels(60, 28, 28)
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=[*"cab"]))
    columns = {"image": [*map(Image.fromarray, images)], "label": [0, 1, 2] * 20}
    whole = datasets.Dataset.from_dict(columns, features)
    splits = datasets.DatasetDict(train=whole.select(range(50)), test=whole.select(range(50, 60)))
    monkeypatch.setattr(datasets, "load_dataset", lambda name: splits)
    names = run(code)
    assert rows(names["train"], names["validation"]) == list(range(50))
    assert_same(names["test"].images, images[50:])
    assert names["test"].labels.tolist() == columns["label"][50:]
    assert names["test"].classes == [*"cab"]


def openml_arrays(images, labels):
    """What scikit-learn's own parser makes of a file in the form of mnist_784."""
    from sklearn.datasets._arff_parser import load_arff_from_gzip_file

    names = [f"pixel{at}" for at in range(1, 785)]
    columns = {name: {"index": at} for at, name in enumerate([*names, "class"])}
    lines = ["@relation digits", *(f"@attribute {name} real" for name in names)]
    lines += ["@attribute class {0,1,2,3,4,5,6,7,8,9}", "@data"]
    lines += [",".join(map(str, row)) for row in np.c_[images.reshape(-1, 784), labels]]
    file = io.BytesIO("\n".join(lines).encode())
    shape = (len(labels), len(columns))
    return load_arff_from_gzip_file(file, "liac-arff", "numpy", columns, names, ["class"], shape)[
        :2
    ]


@recipe("Import from OpenML")
@needs("sklearn")
def test_openml(code, monkeypatch):
    images = pixels(50, 28, 28)
    labels = np.arange(50) * 7 % 10
    x, y = openml_arrays(images, labels)
    chosen = np.arange(10_050) % 50
    monkeypatch.setattr("sklearn.datasets.fetch_openml", lambda *_, **__: (x[chosen], y[chosen]))
    names = run(code)
    assert rows(names["train"], names["validation"]) == list(range(50))
    assert_same(names["test"].images, images[chosen[50:]])
    assert names["test"].labels.tolist() == labels[chosen[50:]].tolist()


def test_every_recipe_has_a_test():
    assert set(RECIPES) == TESTED


def test_the_row_for_keras_datasets_keeps_the_stored_pixels(mnist):
    page = (ROOT / "docs" / "adapters.md").read_text("utf-8")
    names = run(re.findall(r"load_data\(\)` \| `(.*?)`", page), {"idxmap": idxmap})
    images = Path(os.environ["IDXMAP_DATA_DIR"], "mnist", "train-images-idx3-ubyte.gz")
    assert names["x_train"].tobytes() == gzip.decompress(images.read_bytes())[16:]
    assert names["x_train"].shape == (1000, 28, 28)
    assert names["x_train"].flags.writeable
