"""One program under two imports: an ordinary DataLoader without workers, through random_split."""

from collections import deque

import pytest

torch = pytest.importorskip("torch")
vision = pytest.importorskip("torchvision")
adapter = pytest.importorskip("idxmap.torch")
pytestmark = pytest.mark.filterwarnings("ignore:.*but is opened as mnist")  # As any corpus is.
T, nn = vision.transforms, torch.nn

# Name: (batch size, the steps before ToTensor and Normalize).
JOBS = {
    "ToTensor and Normalize, batch 64": (64, []),
    "with RandomAffine, batch 256": (256, [T.RandomAffine(15, (0.1, 0.1), (0.9, 1.1))]),
    "with crop and flip, batch 256": (256, [T.RandomCrop(28, 4), T.RandomHorizontalFlip()]),
}
MODELS = {
    "MLP": lambda: nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10)),
    "CNN": lambda: nn.Sequential(
        *(nn.Conv2d(1, 16, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(512, 10)),
    ),
}


@pytest.fixture(autouse=True)
def _like_mnist(corpus):
    if corpus.shape[1:] != (28, 28) or corpus.labels.max() > 9:
        pytest.skip("needs images of 28 x 28 in ten classes")


def loaders(module, corpus, size, steps):
    torch.manual_seed(0)
    transform = T.Compose([*steps, T.ToTensor(), T.Normalize((0.1307,), (0.3081,))])
    options = {"fuse": True} if steps and module is adapter else {}
    dataset = module.MNIST(corpus.root, transform=transform, **options)
    parts = torch.utils.data.random_split(dataset, [11 / 12, 1 / 12])
    return [torch.utils.data.DataLoader(part, size, shuffle=True) for part in parts]


@pytest.mark.parametrize("job", JOBS)
def test_epoch(race, corpus, job):
    firsts = [next(iter(loaders(m, corpus, *JOBS[job])[0])) for m in (adapter, vision.datasets)]
    (x, y), (their_x, their_y) = firsts
    assert torch.equal(y, their_y)
    assert abs(x.mean() - their_x.mean()) < 0.03 if JOBS[job][1] else torch.equal(x, their_x)
    ours, theirs = (loaders(m, corpus, *JOBS[job])[0] for m in (adapter, vision.datasets))
    race(
        f"DataLoader, {job}",
        "torchvision",
        lambda: lambda: deque(theirs, 1),
        lambda: lambda: deque(ours, 1),
    )


def train(module, corpus, model, scores):
    """Open the data, train for an epoch, and score on the part that was held out."""
    training, held_out = loaders(module, corpus, 64, [])
    network = MODELS[model]()
    optimizer = torch.optim.SGD(network.parameters(), 0.02, 0.9)
    for x, y in training:
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(x), y).backward()
        optimizer.step()
    with torch.no_grad():
        scores.add(sum(int((network(x).argmax(1) == y).sum()) for x, y in held_out))


@pytest.mark.parametrize("model", MODELS)
def test_training_run(race, corpus, model):
    scores = set()
    ours, theirs = (
        lambda m=m: lambda: train(m, corpus, model, scores) for m in (adapter, vision.datasets)
    )
    race(f"DataLoader, a whole run of a small {model}", "torchvision", theirs, ours)
    (hits,) = scores  # Both imports train the very same network.
    assert hits > len(corpus.labels) / 12 / 2
