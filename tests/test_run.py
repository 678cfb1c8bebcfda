"""`idxmap run` against `python` on the same programs, and `patch`."""

import json
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import textwrap
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from helpers import pixels, put, run_command

PYTHON = [sys.executable]
RUN = [sys.executable, "-m", "idxmap", "run"]
NAMES = "MNIST", "FashionMNIST", "KMNIST", "EMNIST", "QMNIST"
needs_torchvision = pytest.mark.skipif(not find_spec("torchvision"), reason="needs torchvision")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")


@pytest.fixture(autouse=True)
def _own_temporary_folder(monkeypatch):
    # Not under tmp_path: workers make sockets there, whose paths have about 100 bytes at most.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        monkeypatch.setenv("TMPDIR", folder)
        yield


@pytest.fixture(autouse=True)
def _own_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "MNIST", "FashionMNIST", "Indexed":  # A subclass has a folder of its own.
        for split, count in ("train", 48), ("t10k", 20):
            put(Path(f"root/{name}/raw/{split}-images-idx3-ubyte"), pixels(count, 28, 28))
            put(Path(f"root/{name}/raw/{split}-labels-idx1-ubyte"), pixels(count) % 10)


def write(name, code):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(textwrap.dedent(code))


def outcome(*command):
    ended = subprocess.run(command, input="typed\n", capture_output=True, text=True, timeout=240)
    return ended.returncode, ended.stdout, ended.stderr


def succeed(*command):
    status, output, errors = outcome(*command)
    assert status == 0, errors
    return output, errors


def counts(errors):
    """From the closing lines: each dataset's samples in batches, singly, and by torchvision."""
    found = {}
    for title, rest in re.findall(r"(?m)^idxmap: (.*) in root: (.*)", errors):
        total, *ways = map(int, re.findall(r"\d+", rest)[:4])
        assert total == sum(ways) and title not in found
        found[title] = ways
    return found


# Programs without torch.

CURIOUS = """
    import atexit, os, pickle, sys, warnings

    class Own: ...

    print(sys.argv, sys.orig_argv[1:], sys.path, sys.flags, sys.stdout.errors)
    print(__name__, __file__, __package__, sorted(globals()))
    print(type(pickle.loads(pickle.dumps(Own()))), input())
    print([name for name in ("numpy", "idxmap", "argparse") if name in sys.modules])
    print(getattr(sys.modules.get("sitecustomize"), "__file__", None))
    atexit.register(print, "last", file=sys.stderr)
    atexit.register(print, "first", file=sys.stderr)
    warnings.warn("old", DeprecationWarning)
    raise ValueError("the program's own")
"""


@pytest.mark.parametrize("program", ["tool/curious.py", "-m tool.curious", "-O tool/curious.py"])
def test_a_program_sees_what_it_sees_under_python(program):
    write("tool/curious.py", CURIOUS)
    words = [*program.split(), "--help", "--", "--version", "-m", "two words", "", "-h"]
    status, output, errors = outcome(*RUN, *words)
    assert (status, output, errors) == outcome(*PYTHON, *words)
    assert "typed" in output and errors.endswith("the program's own\nfirst\nlast\n")
    assert os.listdir(os.environ["TMPDIR"]) == []


@pytest.mark.parametrize(
    ("words", "expected"), [(["-c", "raise SystemExit(7)"], 7), (["missing.py"], 2)]
)
def test_the_exit_status_is_the_program_s(words, expected):
    assert outcome(*RUN, *words) == outcome(*PYTHON, *words)
    assert outcome(*RUN, *words)[0] == expected


def test_the_user_s_own_sitecustomize_still_runs(monkeypatch):
    write("own/sitecustomize.py", "print('customized')")
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("own"), prepend=os.pathsep)
    output, _ = succeed(*RUN, "-c", "import sitecustomize; print(sitecustomize.__file__)")
    assert output.splitlines()[-2:] == ["customized", os.path.abspath("own/sitecustomize.py")]


@posix_only
def test_ctrl_c_reaches_the_program():
    code = """if True:
        import signal, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        print(flush=True)
        while True:
            time.sleep(0.01)
    """
    pipe = subprocess.PIPE
    with subprocess.Popen([*RUN, "-c", code], stdout=pipe, stderr=pipe, text=True) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        errors = process.stderr.read()
    assert process.returncode == -signal.SIGINT
    assert errors.count("File ") == 1 and errors.endswith("KeyboardInterrupt\n")


def test_help_and_a_missing_program(capsys):
    assert run_command("run", "--help") == 0
    assert "idxmap run -m package.module" in capsys.readouterr().out
    assert run_command("run") == 2
    assert "PROGRAM" in capsys.readouterr().err


# Programs with torchvision.

TRAINING = """
    import hashlib, importlib.util, json, os, pickle, random, sys

    assert "numpy" not in sys.modules and "torch" not in sys.modules
    assert importlib.util.find_spec("torchvision")  # As libraries ask before they import it.
    import numpy as np
    import torch

    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
    from torchvision.datasets.mnist import MNIST
    import torchvision
    from torch import nn
    from torch.utils.data import DataLoader
    from torchvision import datasets, transforms as T

    class Indexed(datasets.FashionMNIST):
        def __getitem__(self, index):
            return *super().__getitem__(index), index

    def digest(*tensors):
        return hashlib.sha256(b"".join(t.detach().numpy().tobytes() for t in tensors)).hexdigest()

    def train(dataset, **options):
        model = nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Linear(784, 10))
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for x, y, *_ in DataLoader(dataset, 8, shuffle=True, **options):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
        return digest(*model.parameters())

    if __name__ == "__main__":
        plain = MNIST("root", transform=T.Compose([T.ToTensor(), T.Normalize(0.5, 0.5)]))
        crop = T.Compose([T.RandomCrop(28, 2), T.ToTensor()])
        test = torchvision.datasets.MNIST("root", train=False, transform=crop)
        wrapped = datasets.wrap_dataset_for_transforms_v2(
            getattr(datasets, "FashionMNIST")("root", train=False, transform=T.ToTensor())
        )
        results = [
            train(plain),
            train(plain, num_workers=2),
            train(plain, num_workers=1, multiprocessing_context="spawn"),
            train(test),
            train(wrapped),
            train(Indexed("root", transform=T.ToTensor())),
            digest(torch.get_rng_state()),
            random.random(),
            np.random.random(),
            repr(type(plain)),
            issubclass(datasets.KMNIST, MNIST),
            datasets.CIFAR10.__init__.__module__,
        ]
        print(json.dumps(results))
        if os.path.exists("kept.pickle"):
            with open("kept.pickle", "rb") as file:
                assert "idxmap" not in sys.modules
                assert digest(pickle.load(file)[3][0]) == digest(plain[3][0])
        else:
            with open("kept.pickle", "wb") as file:
                pickle.dump(plain, file)
"""


@needs_torchvision
def test_training_gives_the_same_weights_and_a_pickle_that_needs_no_idxmap():
    write("train.py", TRAINING)
    ours, errors = succeed(*RUN, "train.py")
    theirs, their_errors = succeed(*PYTHON, "train.py")
    assert json.loads(ours) == json.loads(theirs)
    assert re.sub(r"(?m)^idxmap: .*\n", "", errors) == their_errors
    served = counts(errors)
    assert served["MNIST train"] == [3 * 48, 0, 0]  # Two thirds of them in workers.
    assert sum(served["MNIST test"]) == 20
    assert sum(served["Indexed train"]) == 48
    assert not list(Path(os.environ["TMPDIR"]).glob("idxmap*"))


PROCESSES = """
    import multiprocessing, os, pickle, sys
    import torch
    from torch.utils.data import DataLoader

    def work(rank):
        from torchvision import datasets, transforms
        dataset = datasets.FashionMNIST("root", transform=transforms.ToTensor())
        assert len(list(DataLoader(dataset, 16))) == 3

    if __name__ == "__main__":
        import idxmap.torch
        stand_in = idxmap.torch.MNIST  # Here it is idxmap that imports torchvision.
        from torchvision import datasets, transforms
        for name in "MNIST", "FashionMNIST", "KMNIST", "EMNIST", "QMNIST":
            assert getattr(datasets, name) is getattr(idxmap.torch, name)

        torch.multiprocessing.spawn(work)
        with open("stand-in.pickle", "rb") as file:
            kept = pickle.load(file)
        assert type(kept) is stand_in
        last_method = multiprocessing.get_all_start_methods()[-1]  # forkserver, where there is one.
        list(DataLoader(kept, 4, num_workers=1, multiprocessing_context=last_method))

        blurred = transforms.Compose([transforms.GaussianBlur(3), transforms.ToTensor()])
        list(DataLoader(datasets.MNIST("root", transform=blurred), 16))

        del os.environ["PYTHONPATH"]  # So this worker has torchvision's own classes.
        lost = datasets.FashionMNIST("root", train=False, transform=transforms.ToTensor())
        assert len(list(DataLoader(lost, 4, num_workers=1, multiprocessing_context="spawn"))) == 5
        sys.exit(3)
"""


@needs_torchvision
def test_other_processes_are_patched_and_counted():
    from torchvision.transforms import ToTensor

    from idxmap.torch import MNIST

    Path("stand-in.pickle").write_bytes(pickle.dumps(MNIST("root", False, ToTensor())))
    write("processes.py", PROCESSES)
    status, _, errors = outcome(*RUN, "processes.py")
    assert status == 3, errors
    served = counts(errors)
    assert served["FashionMNIST train"] == [48, 0, 0]
    assert served["MNIST test"] == [20, 0, 0]
    assert served["MNIST train"][0] == 0
    assert re.search(r"MNIST train in root: 48 .*GaussianBlur", errors)


# patch and unpatch.


@pytest.fixture
def adapter():
    pytest.importorskip("torchvision")
    import idxmap.torch

    yield idxmap.torch
    idxmap.torch.unpatch()


def test_patch_replaces_five_classes_and_unpatch_restores_them(adapter):
    from torchvision import datasets

    before = dict(vars(datasets))
    adapter.patch()
    adapter.patch()
    assert {name for name in before if getattr(datasets, name) is not before[name]} == set(NAMES)
    for name in NAMES:
        assert getattr(datasets, name) is getattr(datasets.mnist, name) is getattr(adapter, name)
    adapter.unpatch()
    for name in NAMES:
        assert getattr(datasets, name) is getattr(datasets.mnist, name) is before[name]
        assert before[name].__module__ == "torchvision.datasets.mnist"
    assert len(datasets.wrap_dataset_for_transforms_v2(datasets.MNIST("root"))) == 48


def test_datasets_from_before_and_after_the_patch_pickle_as_what_they_are(adapter):
    from torchvision import datasets

    earlier = datasets.FashionMNIST("root")
    adapter.patch()
    later = datasets.FashionMNIST("root")
    stored = pickle.dumps([earlier, later])
    adapter.unpatch()
    opened = pickle.loads(stored)
    assert [type(dataset) for dataset in opened] == [datasets.FashionMNIST, adapter.FashionMNIST]
    assert opened[0][5] == opened[1][5] == earlier[5]


@pytest.mark.parametrize(
    "change",
    [lambda x: x / 255, lambda x: x > 127, lambda x: x[..., None].repeat(1, 1, 1, 3)],
    ids=["floats", "booleans", "RGB"],
)
def test_other_data_keeps_its_values_unless_the_program_is_unedited(adapter, change):
    from torchvision import datasets

    def first_image(cls):
        dataset = cls("root")
        dataset.data = change(dataset.data)
        return dataset.data[0].tolist(), np.asarray(dataset[0][0]).tolist()

    stored, served = first_image(adapter.MNIST)
    assert served == stored
    theirs = first_image(datasets.MNIST)
    adapter.patch()
    assert first_image(datasets.MNIST) == theirs


def test_a_patched_class_reads_the_old_processed_folder_first(adapter):
    import torch
    from torchvision import datasets

    os.mkdir("root/MNIST/processed")
    for name in "training.pt", "test.pt":
        stored = torch.from_numpy(pixels(3, 28, 28, seed=1)), torch.tensor([7, 8, 9])
        torch.save(stored, f"root/MNIST/processed/{name}")
    expected = list(datasets.MNIST("root"))
    adapter.patch()
    assert list(datasets.MNIST("root")) == expected and len(expected) == 3


def test_a_patched_download_leaves_the_files_that_torchvision_would(adapter, published_mnist):
    from torchvision import datasets

    adapter.patch()
    assert datasets.MNIST is adapter.MNIST  # So only the test's mirror is asked.
    datasets.MNIST("fetched", download=True)
    adapter.unpatch()
    for split, (images, _) in published_mnist.items():
        opened = datasets.MNIST("fetched", train=split == "train")
        assert opened.data.tolist() == images.tolist()
