"""What `idxmap run` says at exit: how each dataset's samples were made, and why not faster."""

import shutil
from collections import Counter, defaultdict

from idxmap._core.errors import printable
from idxmap._torch.serving.usage import OTHER_DATASETS, final_counts

_WORDS = {"batch": "in native batches", "single": "singly", "torchvision": "by torchvision"}
_MAX_DATASETS = 9  # Those with the fewest samples share one more line.
_MAX_REASONS = 4


def closing_lines(folder: str) -> list[str]:
    """End a run: return its lines, and remove its counters."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    reasons: dict[str, set[str]] = defaultdict(set)
    for title, way, reason, samples in final_counts(folder):
        counts[title][way] += samples
        if reason:
            reasons[title].add(reason)
    shutil.rmtree(folder, ignore_errors=True)

    titles = sorted(counts.keys() - {OTHER_DATASETS})
    titles.sort(key=lambda title: -counts[title].total())
    for title in titles[_MAX_DATASETS:]:
        counts[OTHER_DATASETS].update(counts[title])
        reasons[OTHER_DATASETS] |= reasons[title]
    shown = sorted(titles[:_MAX_DATASETS])
    if OTHER_DATASETS in counts:
        shown.append(OTHER_DATASETS)
    return [printable(_line(title, counts[title], sorted(reasons[title]))) for title in shown]


def _line(title: str, counts: Counter[str], reasons: list[str]) -> str:
    ways = ", ".join(f"{counts[way]:,} {words}" for way, words in _WORDS.items())
    line = f"{title}: {counts.total():,} samples, {ways}"
    if len(reasons) > _MAX_REASONS:
        reasons = [*reasons[:_MAX_REASONS], f"and {len(reasons) - _MAX_REASONS} more"]
    if reasons:
        line += f" ({'; '.join(reasons)})"
    return line
