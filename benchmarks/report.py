"""The table and the chart of docs/performance.md."""

import os
import platform
import re
from collections import defaultdict
from contextlib import suppress
from importlib import metadata
from pathlib import Path

RESULTS = defaultdict(lambda: defaultdict(dict))  # Group, case, corpus: seconds and ratio.
FIGURES = defaultdict(lambda: defaultdict(dict))  # Table, row, column: text.
_PACKAGES = "numpy zlib-ng isal deflate idx2numpy python-mnist mlxtend torch torchvision mlx-data"
_PACKAGES += " kornia opencv-python-headless pandas pillow"
_ORDER = (
    "first",
    "parse",
    "cached",
    "uncompressed",
    "epoch,",
    "tensor",
    "augmented,",
    "DataLoader,",
    "import",
    "importing",
)
_SECTIONS = {
    "epoch, joined": "views",
    "speed against": "revision",
    "augmented,": "augmentation",
    "DataLoader,": "data loader",
    "time per row": "scale",
    "importing": "importing",
}
_CHARTED = ("first load", "cached load", "uncompressed load", "epoch, batch 256")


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


def _duration(seconds):
    value, unit = (seconds * 1e6, "us") if seconds < 1e-3 else (seconds * 1e3, "ms")
    return f"{value:,.{int(value < 100)}f} {unit}"


def _ratio(ratio):
    return f"{ratio:.2f}x" if ratio >= 0.1 else f"1/{1 / ratio:,.0f}"


def _table(header, rows):
    return "\n".join(
        "| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows]
    )


def _titles():
    cells = (cell for group in RESULTS.values() for cell in group.values())
    return list(dict.fromkeys(title for cell in cells for title in cell))


def _section(name):
    """The marker in performance.md under which a job or a table of figures stands."""
    return next(
        (marker for start, marker in _SECTIONS.items() if name.startswith(start)), "results"
    )


def markdown(section=None):
    def wanted(names):
        return [name for name in names if section in (None, _section(name))]

    parts, titles, rows = [_machine()], _titles(), []
    for group in sorted(wanted(RESULTS), key=lambda group: _ORDER.index(group.split()[0])):
        for number, (name, cell) in enumerate(RESULTS[group].items()):
            rows.append([f"**{group}**" if number == 0 else "", name])
            for seconds, ratio in (cell.get(title, (None, None)) for title in titles):
                rows[-1] += ["", ""] if ratio is None else [_duration(seconds), _ratio(ratio)]
    if rows:
        parts.append(
            _table(["job", "by", *(t for title in titles for t in (title, "speed"))], rows)
        )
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

    title = _titles()[0]
    figure = Figure(figsize=(10, 4.6), layout="constrained")
    figure.suptitle(f"Speed relative to the usual way; longer is faster ({title})")
    for axes, group in zip(figure.subplots(2, 2).flat, _CHARTED, strict=True):
        cases = {name: cell[title] for name, cell in RESULTS[group].items() if "floor" not in name}
        names = sorted(cases, key=lambda name: cases[name][1])
        colours = ["#1864ab" if name.startswith("idxmap") else "#adb5bd" for name in names]
        bars = axes.barh(names, [cases[name][1] for name in names], color=colours)
        axes.bar_label(bars, [_ratio(cases[name][1]) for name in names], padding=3, fontsize=9)
        axes.set(title=group, xticks=[], xlim=(0, cases[names[-1]][1] * 1.2))
        axes.tick_params(labelsize=9, length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=100)


def write_docs(folder):
    """Replace each section of performance.md for which this run has results."""
    text = (page := folder / "performance.md").read_text("utf-8")
    for section in {*map(_section, [*RESULTS, *FIGURES])}:
        before, marker, rest = text.partition(f"<!-- {section} -->\n")
        text = f"{before}{marker}{markdown(section)}\n{rest[rest.index('<!-- end -->') :]}"
    page.write_text(text, "utf-8")
    if all(group in RESULTS for group in _CHARTED):
        _draw_chart(folder / "speed.png")
