"""The table and the chart of docs/performance.md."""

import os
import platform
import re
import statistics
from collections import defaultdict
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

RESULTS = defaultdict(lambda: defaultdict(dict))  # Corpus, job, peer: Result.
FIGURES = defaultdict(lambda: defaultdict(dict))  # Table, row, column: text.
_PACKAGES = "numpy zlib-ng isal deflate idx2numpy python-mnist mlxtend torch torchvision mlx-data"
_PACKAGES += " kornia opencv-python-headless pandas pillow"
_SECTIONS = {
    "view,": "views",
    "speed against": "revision",
    "augmented,": "augmentation",
    "DataLoader,": "data loader",
    "time per row": "scale",
    "importing": "importing",
}
_CHARTED = ("first load", "cached load", "tensor epoch, batch 256", "epoch, batch 256")


class Result(NamedTuple):
    """The seconds of a peer and of idxmap, round by round."""

    theirs: list[float]
    ours: list[float]

    @property
    def middle_round(self):
        """Both times of the round with the median ratio. Of two, the one less in our favour."""
        rounds = sorted(zip(self.theirs, self.ours, strict=True), key=lambda two: two[0] / two[1])
        return rounds[(len(rounds) - 1) // 2]

    @property
    def speed(self):
        theirs, ours = self.middle_round
        return theirs / ours

    def cells(self):
        ratios = [theirs / ours for theirs, ours in zip(self.theirs, self.ours, strict=True)]
        low, _, high = statistics.quantiles(ratios, method="inclusive")
        times = map(_duration, self.middle_round)
        return [*times, f"{_figures(self.speed)}x", f"{_figures(low)} to {_figures(high)}"]


def _machine():
    processor, versions = platform.processor(), []
    with suppress(OSError, TypeError):
        processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    for package in _PACKAGES.split():
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    return (
        f"{processor}, {os.cpu_count()} cores, {platform.system()} {platform.machine()}, "
        f"Python {platform.python_version()}, {', '.join(versions)}."
    )


def _figures(value):
    """Three significant ones."""
    return f"{float(f'{value:.3g}'):,.{(value < 99.95) + (value < 9.995)}f}"


def _duration(seconds):
    factor, unit = (1e6, "us") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{_figures(seconds * factor)} {unit}"


def _table(header, rows):
    return "\n".join(
        "| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows]
    )


def _section(name):
    """The marker in performance.md under which a job or a table of figures stands."""
    return next(
        (marker for start, marker in _SECTIONS.items() if name.startswith(start)), "results"
    )


def markdown(section=None):
    def wanted(names):
        return [name for name in names if section in (None, _section(name))]

    parts = [_machine()]
    for title, jobs in RESULTS.items():
        rows = [
            [f"**{job}**" * (number == 0), name, *result.cells()]
            for job in wanted(jobs)
            for number, (name, result) in enumerate(jobs[job].items())
        ]
        if rows:
            header = [title, "against", "its time", "idxmap's time", "speed", "spread"]
            parts.append(_table(header, rows))
    for title in wanted(FIGURES):
        figures = FIGURES[title]
        columns = list(dict.fromkeys(column for row in figures.values() for column in row))
        rows = [
            [name, *(row.get(column, "") for column in columns)] for name, row in figures.items()
        ]
        parts.append(_table([title, *columns], rows))
    return "\n\n".join(parts)


def _draw_chart(path):
    from matplotlib.figure import Figure

    title, jobs = next(iter(RESULTS.items()))
    figure = Figure(figsize=(10, 4.6), layout="constrained")
    figure.suptitle(f"How many times as long each peer takes as idxmap ({title})")
    for axes, job in zip(figure.subplots(2, 2).flat, _CHARTED, strict=True):
        peers = sorted((r.speed, name) for name, r in jobs[job].items() if "floor" not in name)
        speeds, names = zip(*reversed([(1, "idxmap"), *peers[:3]]), strict=True)
        bars = axes.barh(names, speeds, color=["#adb5bd"] * (len(names) - 1) + ["#1864ab"])
        axes.bar_label(bars, [f"{_figures(speed)}x" for speed in speeds], padding=3, fontsize=9)
        axes.set(title=job, xticks=[], xlim=(0, max(speeds) * 1.2))
        axes.tick_params(labelsize=9, length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=100)


def write_docs(folder):
    """Replace each section of performance.md for which this run has results."""
    text = (page := folder / "performance.md").read_text("utf-8")
    jobs = [job for of_corpus in RESULTS.values() for job in of_corpus]
    for section in {*map(_section, [*jobs, *FIGURES])}:
        before, marker, rest = text.partition(f"<!-- {section} -->\n")
        text = f"{before}{marker}{markdown(section)}\n{rest[rest.index('<!-- end -->') :]}"
    page.write_text(text, "utf-8")
    if all(job in jobs for job in _CHARTED):
        _draw_chart(folder / "speed.png")
