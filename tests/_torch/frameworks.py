"""Training programs for test_frameworks.py, each run as two processes.

Usage: frameworks.py PROGRAM FOLDER. A label is its sample's number. Each rank writes the labels
that it saw, by dataset and epoch, to FOLDER/RANK.json.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

import torch
from torch.utils.data import DataLoader, TensorDataset

import idxmap
from idxmap.torch import MNIST, Loader, TorchDataset

FOLDER = Path(sys.argv[2])
SEEN = defaultdict(lambda: defaultdict(list))


def datasets():
    from torchvision.transforms import ToTensor

    ours = idxmap.open_dataset(FOLDER)
    x, y = map(torch.from_numpy, ours.arrays())
    return {
        "theirs": TensorDataset(x[:, None], y),
        "stand-in": MNIST(FOLDER, transform=ToTensor()),
        "TorchDataset": TorchDataset(ours),
    }


def augmented(workers):
    """torchvision's own class. It does what it does whether or not it is patched."""
    from torchvision import datasets, transforms

    steps = transforms.Compose([transforms.RandomCrop(2, 1), transforms.ToTensor()])
    return DataLoader(datasets.MNIST(FOLDER, transform=steps), 4, True, num_workers=workers)


def unedited():
    import lightning as pl
    from accelerate import Accelerator

    class Model(pl.LightningModule):
        def __init__(self, name):
            super().__init__()
            self.name, self.network = name, network()

        def training_step(self, batch):
            SEEN[self.name][self.current_epoch] += [part.tolist() for part in batch]
            return self.network(batch[0]).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
    for workers in 0, 2:
        pl.seed_everything(0)
        trainer = pl.Trainer(max_epochs=2, accelerator="cpu", devices=2, strategy="ddp", **quiet)
        trainer.fit(Model(f"Lightning, {workers}"), augmented(workers))
        loader = Accelerator(cpu=True).prepare(augmented(workers))
        for epoch in range(2):
            SEEN[f"Accelerate, {workers}"][epoch] = [(x.tolist(), y.tolist()) for x, y in loader]
        SEEN["next draw"][workers] = torch.rand(1).tolist()


def network():
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(4, 1))


def lightning():
    import lightning as pl

    class Model(pl.LightningModule):
        def __init__(self, name, make_loader=None):
            super().__init__()
            self.name, self.network, self.make_loader = name, network(), make_loader

        def train_dataloader(self):
            return self.make_loader()

        def training_step(self, batch):
            SEEN[self.name][self.current_epoch] += batch[1].tolist()
            return self.network(batch[0]).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    def trainer(epochs, **options):
        quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
        return pl.Trainer(
            max_epochs=epochs, accelerator="cpu", devices=2, strategy="ddp", **quiet, **options
        )

    def fit_resume_and_reload(name, make_loader):
        pl.seed_everything(0)
        (first := trainer(2)).fit(Model(name, make_loader))
        first.save_checkpoint(FOLDER / "two.ckpt")
        trainer(4).fit(Model(name, make_loader), ckpt_path=FOLDER / "two.ckpt")
        trainer(3, reload_dataloaders_every_n_epochs=1).fit(Model(f"{name}, reloaded", make_loader))

    ours = idxmap.open_dataset(FOLDER)
    early, whole = Loader(ours, 4, seed=0), Loader(ours, 4, seed=0, rank=0, world_size=1)
    for name, loader in ("early", early), ("whole", whole):
        trainer(2).fit(Model(name), loader, Loader(ours, shuffle=False))
    fit_resume_and_reload("Loader", lambda: Loader(ours, 4, seed=0))
    for name, dataset in datasets().items():
        fit_resume_and_reload(name, lambda dataset=dataset: DataLoader(dataset, 4, shuffle=True))


def _by_hand(prepare):
    for name, dataset in datasets().items():
        torch.manual_seed(0)
        loader = prepare(DataLoader(dataset, 4, shuffle=True))
        for epoch in range(4):
            for _, labels in loader:
                SEEN[name][epoch] += labels.tolist()


def fabric():
    from lightning import Fabric

    (launched := Fabric(accelerator="cpu", strategy="ddp", devices=2)).launch()
    _by_hand(launched.setup_dataloaders)


def accelerate():
    from accelerate import Accelerator

    _by_hand(Accelerator(cpu=True).prepare)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    (FOLDER / f"{torch.distributed.get_rank()}.json").write_text(json.dumps(SEEN))
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
