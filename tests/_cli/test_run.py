"""`idxmap run` against `python` on the same programs."""

import json
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import textwrap
import venv
from importlib.util import find_spec
from pathlib import Path

import pytest
from helpers import linux_only, pixels, put, run_command, wait_for

PYTHON = [sys.executable]
RUN = [sys.executable, "-m", "idxmap", "run"]
NOTHING = "idxmap: no samples were served: none were taken from a dataset that idxmap knows\n"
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
    assert (status, output, errors.removesuffix(NOTHING)) == outcome(*PYTHON, *words)
    assert "typed" in output and errors.endswith(f"the program's own\nfirst\nlast\n{NOTHING}")
    assert os.listdir(os.environ["TMPDIR"]) == []


@pytest.mark.parametrize(
    ("words", "expected"), [(["-c", "raise SystemExit(7)"], 7), (["missing.py"], 2)]
)
def test_the_exit_status_is_the_program_s(words, expected):
    status, output, errors = outcome(*RUN, *words)
    assert (status, output, errors.removesuffix(NOTHING)) == outcome(*PYTHON, *words)
    assert status == expected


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
    assert errors.count("File ") == 1 and errors.endswith(f"KeyboardInterrupt\n{NOTHING}")


def test_the_closing_line_goes_to_whatever_stands_for_standard_error():
    code = "import sys, types; sys.stderr = types.SimpleNamespace(write=print, flush=int)"
    assert succeed(*RUN, "-c", code) == (NOTHING + "\n", "")


def test_help_and_a_missing_program(capsys):
    assert run_command("run", "--help") == 0
    assert "idxmap run -m package.module" in capsys.readouterr().out
    assert run_command("run") == 2
    assert "PROGRAM" in capsys.readouterr().err


# Other commands.


@pytest.fixture
def on_path(monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)


def write_command(name, code):
    write(name, code)
    os.chmod(name, 0o755)


@posix_only
@pytest.mark.parametrize(
    ("name", "first_line"),
    [
        ("tool.py", "#!/bin/false"),
        ("tool", "#!/nowhere/python3"),
        ("true", ""),
        ("true/__main__.py", ""),
    ],
)
def test_a_python_script_under_any_name_runs_in_idxmaps_python(name, first_line):
    write_command(name, f"{first_line}\nimport sys; print(sys.executable)")
    assert succeed(*RUN, name.partition("/")[0])[0].strip() == sys.executable


@posix_only
@pytest.mark.parametrize("command", ["./job.sh", "job.sh", "sh job.sh", "/bin/sh job.sh"])
def test_a_shell_script_sees_what_it_sees_without_idxmap(on_path, command):
    os.mkdir("sh")  # A folder does not hide a command.
    script = """\
        #!/bin/sh
        yes | head -n 1
        python -c 'print(input())'
        printf '<%s>' "$@"
        exit 5
    """
    write_command("job.sh", script)
    assert outcome(*RUN, *command.split(), "-h", "a b") == (5, "y\ntyped\n<-h><a b>", "")
    assert os.listdir(os.environ["TMPDIR"]) == []


def test_a_missing_command_is_named():
    status, _, errors = outcome(*RUN, "no-such-launcher", "train.py")
    assert status == 1 and "no-such-launcher: No such file or command" in errors


@posix_only
def test_a_python_that_replaces_itself_reports_once():
    code = "import os, sys; os.execv(sys.executable, [sys.executable, '-c', 'print(1)'])"
    assert succeed(*RUN, "-c", code) == ("1\n", NOTHING)
    assert os.listdir(os.environ["TMPDIR"]) == []


# Programs with torchvision.

EPOCH = """
    import sys
    from torch.utils.data import DataLoader
    from torchvision import datasets, transforms
    dataset = datasets.MNIST("root", sys.argv[1:] != ["test"], transforms.ToTensor())
    print(len(list(DataLoader(dataset, 16))))
"""


@needs_torchvision
@posix_only
def test_each_python_of_a_script_reports_for_itself(on_path):
    write("epoch.py", EPOCH)
    write_command("job.sh", "#!/bin/sh\npython epoch.py test & python epoch.py; wait")
    _, errors = succeed(*RUN, "./job.sh")
    assert counts(errors) == {"MNIST train": [48, 0, 0], "MNIST test": [20, 0, 0]}


@needs_torchvision
@posix_only
def test_a_script_that_sets_its_own_python_path_keeps_the_patch(on_path):
    write("epoch.py", EPOCH)
    _, errors = succeed(*RUN, "sh", "-c", "PYTHONPATH=. python epoch.py")
    assert counts(errors) == {"MNIST train": [48, 0, 0]}


def python_without_idxmap():
    venv.create("other", symlinks=os.name == "posix")
    return os.path.abspath("other/bin/python" if os.name == "posix" else "other/Scripts/python.exe")


def test_a_python_without_idxmap_prints_nothing():
    write("torchvision.py", "")
    assert succeed(*RUN, python_without_idxmap(), "-c", "import torchvision") == ("", "")


def test_an_idxmap_that_is_only_on_the_path_says_that_it_cannot_patch(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    output, errors = succeed(python_without_idxmap(), "-m", "idxmap", "run", "-c", "print(1)")
    assert output == "1\n" and "Install it there with pip" in errors


def test_a_python_that_is_not_under_idxmap_run_imports_nothing_of_it():
    code = "import sys; print([name for name in sys.modules if 'idxmap' in name.split('__')[0]])"
    assert succeed(*PYTHON, "-c", code) == ("[]\n", "")
    assert "_idxmap_startup" in succeed(*RUN, "-c", code)[0]


REASONS = """
    import random, torch
    from torch.utils.data import DataLoader, Dataset, Subset
    from torchvision import datasets, transforms as T

    class Backwards(torch.utils.data.Sampler):
        def __iter__(self):
            return iter(range(19, -1, -1))

    class Indexed(datasets.FashionMNIST):
        def __getitem__(self, index):
            return *super().__getitem__(index), random.random()

    class Picky(Dataset):
        base = datasets.FashionMNIST("root", transform=T.ToTensor())
        def __len__(self):
            return 48
        def __getitem__(self, index):
            return self.base[index] if index else self.base[1]

    if __name__ == "__main__":
        train, test = (datasets.MNIST("root", flag, T.ToTensor()) for flag in (True, False))
        list(DataLoader(train, 16, num_workers=1, worker_init_fn=int))
        list(DataLoader(Subset(test, range(20)), 16, num_workers=1, sampler=Backwards()))
        list(DataLoader(Indexed("root", transform=T.ToTensor()), 16))
        picky = Picky()
        picky.base = Picky.base
        list(DataLoader(picky, 16))
        doubled = T.Compose([T.ToTensor(), lambda x: 2 * x])
        list(DataLoader(datasets.FashionMNIST("root", False, doubled), 16))
"""


@needs_torchvision
def test_the_closing_lines_say_what_kept_samples_from_the_native_iterator():
    write("reasons.py", REASONS)
    _, errors = succeed(*RUN, "reasons.py")
    assert counts(errors) == {
        "MNIST train": [48, 0, 0],
        "MNIST test": [20, 0, 0],
        "Indexed train": [0, 48, 0],
        "FashionMNIST train": [0, 48, 0],
        "FashionMNIST test": [20, 0, 0],  # The samples of a trial do not count.
    }
    for line in [
        "MNIST train .*workers ran, since the loader has a worker_init_fn",
        "MNIST test .*workers ran, since the loader has its own sampler, Backwards",
        "Indexed train .*Indexed.__getitem__ calls random; .*a time, by Indexed.__getitem__",
        "FashionMNIST train .*Picky.__getitem__ branches on an index",
        "FashionMNIST test .*0 by torchvision$",
    ]:
        assert re.search(f"(?m)^idxmap: {line}", errors), errors


MANY = """
    import copy, os
    from torchvision import datasets, transforms
    dataset = datasets.MNIST("root", transform=transforms.ToTensor())
    for number in range(300):
        client = copy.copy(dataset)
        client.root = f"client{number}"
        client[0]
    for index in range(48):
        dataset[index]
    print(len(os.listdir("/proc/self/fd")))
"""


@needs_torchvision
@linux_only
def test_many_datasets_get_ten_lines_and_few_descriptors():
    write("many.py", MANY)
    output, errors = succeed(*RUN, "many.py")
    assert int(output) < 100
    assert len(errors.splitlines()) == 10 and "other datasets: " in errors
    assert sum(map(int, re.findall(r": (\d+) samples", errors))) == 300 + 48


@needs_torchvision
@pytest.mark.parametrize(
    "code",
    [
        "import torch; torch.__version__ = type(torch.__version__)('2.2.2')",
        "import torch.utils.data; del torch.utils.data.Subset.__getitems__",
    ],
    ids=["old", "other"],
)
@pytest.mark.parametrize("by_call", [False, True])
def test_a_patch_that_fails_leaves_the_program_running(code, by_call):
    if by_call and "del " in code:  # The module itself needs that method.
        missing = "sys.modules['idxmap._torch.patching.classes'] = None"
        code = f"import idxmap.torch, sys; {missing}; {code}"
    call = "import idxmap.torch; idxmap.torch.patch()" if by_call else ""
    write("epoch.py", f"{code}\n{call}{textwrap.dedent(EPOCH)}")
    output, errors = succeed(*(PYTHON if by_call else RUN), "epoch.py")
    assert output == "3\n"
    assert re.fullmatch(r"idxmap: torchvision stays unpatched.*\n", errors)


WORKERS = """
    import multiprocessing, time
    from torch.utils.data import DataLoader
    from torchvision import datasets, transforms as T
    large = datasets.MNIST("root", transform=T.Compose([T.Resize(100), T.ToTensor()]))
    forked = {"num_workers": 2, "worker_init_fn": int, "multiprocessing_context": "fork"}
    for batch in DataLoader(large, 8, **forked):
        print(*(worker.pid for worker in multiprocessing.active_children()), flush=True)
        time.sleep(100)
"""


@needs_torchvision
@linux_only
def test_workers_end_with_a_program_that_is_killed():
    def has_ended(worker):
        try:
            return Path(f"/proc/{worker}/stat").read_text().split()[2] == "Z"
        except OSError:
            return True

    write("workers.py", WORKERS)
    with subprocess.Popen([*RUN, "workers.py"], stdout=subprocess.PIPE, text=True) as process:
        workers = process.stdout.readline().split()
        process.terminate()
    assert len(workers) >= 2
    wait_for(lambda: all(map(has_ended, workers)))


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
            train(plain, num_workers=1, multiprocessing_context="spawn", worker_init_fn=int),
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
    assert served["MNIST train"] == [3 * 48, 0, 0]
    assert re.search(r"MNIST train .*\(no workers were started; workers ran, since", errors)
    assert sum(served["MNIST test"]) == 20
    assert served["Indexed train"] == [48, 0, 0]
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

        torch.multiprocessing.spawn(work)
        with open("stand-in.pickle", "rb") as file:
            kept = pickle.load(file)
        assert type(kept) is stand_in
        last_method = multiprocessing.get_all_start_methods()[-1]  # forkserver, where there is one.
        list(DataLoader(kept, 4, num_workers=1, multiprocessing_context=last_method))

        blurred = transforms.Compose([transforms.GaussianBlur(3), transforms.ToTensor()])
        list(DataLoader(datasets.MNIST("root", transform=blurred), 16))

        del os.environ["IDXMAP_RUN_FOLDER"]  # So this worker is not patched.
        spawned = {"num_workers": 1, "multiprocessing_context": "spawn", "worker_init_fn": int}
        lost = datasets.FashionMNIST("root", train=False, transform=transforms.ToTensor())
        assert len(list(DataLoader(lost, 4, **spawned))) == 5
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
