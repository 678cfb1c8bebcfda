"""idxmap cache."""

import re
from argparse import Namespace
from dataclasses import asdict

import numpy as np

from idxmap._cli.output import FAILURES, human_size, print_json, print_table, report
from idxmap._core.cache import upkeep
from idxmap._core.cache.folder import cache_folder
from idxmap._core.errors import printable
from idxmap._core.format.header import describe_array
from idxmap._core.io.paths import local_path
from idxmap._core.io.source import absolute, require_reopenable
from idxmap._core.load import load


def dtype(text: str) -> str:
    """argparse turns the ValueError for an unknown name into a usage error."""
    if text != "native" and not (re.fullmatch(r"[<>]?\w+", text) and np.dtype(text).kind in "biuf"):
        raise ValueError(text)
    return text


def _describe(entry: upkeep.CacheEntry) -> str:
    if entry.dtype is None or entry.shape is None:
        return "?"
    description = describe_array(entry.dtype, entry.shape)
    if entry.normalized:
        description += ", 0..1"
    return description


def _print_entries(options: Namespace, entries: list[upkeep.CacheEntry], what: str) -> None:
    print_table(
        (entry.state, human_size(entry.nbytes), _describe(entry), entry.source or entry.path)
        for entry in entries
    )
    count = "1 entry" if len(entries) == 1 else f"{len(entries)} entries"
    size = human_size(sum(entry.nbytes for entry in entries))
    print(f"{count} ({size}) {what} {printable(cache_folder(options.cache))}")


def list_entries(options: Namespace) -> None:
    """List the entries and their state."""
    if options.json:
        print_json([asdict(entry) for entry in upkeep.entries(options.cache)])
    else:
        _print_entries(options, upkeep.entries(options.cache), "in")


def build(options: Namespace) -> int:
    """Build the entries for files ahead of their first use."""
    status = 0
    folder = cache_folder(options.cache)
    for path in map(local_path, options.files):
        try:
            require_reopenable(path)
            array = load(
                path,
                dtype=options.dtype,
                normalize=options.normalize,
                cache=folder,
                strict=options.strict,
            )
        except FAILURES as error:
            report(error)
            status = 1
            continue
        entry = getattr(array, "filename", absolute(path))
        print(printable(f"{path}: {'needs no entry' if entry == absolute(path) else entry}"))
    return status


def _print_outcome(options: Namespace, outcome: upkeep.Outcome, what: str = "removed from") -> int:
    _print_entries(options, outcome.removed, what)
    if outcome.kept:
        _print_entries(options, outcome.kept, "could not be removed from")
    return int(bool(outcome.kept))


def verify(options: Namespace) -> int:
    """Check all entries against their checksums, and remove damaged ones."""
    outcome = upkeep.remove_entries(options.cache, upkeep.DAMAGED, read_data=True)
    _print_outcome(options, outcome, "found damaged and removed from")
    return int(any(outcome))


def prune(options: Namespace) -> int:
    """Remove the entries whose sources are gone or have changed."""
    outcome = upkeep.remove_entries(options.cache, upkeep.USELESS, read_data=False)
    return _print_outcome(options, outcome)


def clear(options: Namespace) -> int:
    """Remove all entries. Downloads are not touched."""
    outcome = upkeep.remove_entries(options.cache, upkeep.ALL, read_data=False)
    return _print_outcome(options, outcome)
