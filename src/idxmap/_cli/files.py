"""idxmap info and idxmap verify."""

import os
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from idxmap._cli.output import FAILURES, explain, human_size, print_json, print_table, report
from idxmap._core.cache.holdings import holdings
from idxmap._core.errors import printable
from idxmap._core.format.decode import read_through
from idxmap._core.format.header import Header, describe_array, encode_header
from idxmap._core.format.read import open_idx
from idxmap._core.io.paths import local_path
from idxmap._core.options import ReadOptions
from idxmap._open.discover import idx_files, no_idx_files_error

Facts = dict[str, Any]


def _paths_in(source: str) -> list[str]:
    if not os.path.isdir(source):
        return [source]
    paths = idx_files(Path(source))
    if not paths:
        raise no_idx_files_error(Path(source))
    return [str(path) for path in paths]


def _examine_all(sources: list[str], examine: Callable[[str], Facts]) -> Iterator[Facts]:
    """Go through all files, whatever fails."""

    def failed(path: str, error: Exception) -> Facts:
        report(error)
        return {"path": path, "ok": False, "error": explain(error)}

    for source in sources:
        try:
            paths = _paths_in(source)
        except FAILURES as error:
            yield failed(source, error)
            continue
        for path in paths:
            try:
                yield {"path": path, "ok": True, **examine(path)}
            except FAILURES as error:
                yield failed(path, error)


def _each_file(
    options: Namespace, examine: Callable[[str], Facts], show: Callable[[Facts], None]
) -> int:
    sources = [local_path(source) for source in options.files]
    results = []
    for facts in _examine_all(sources, examine):
        results.append(facts)
        if not options.json:
            show(facts)
    if options.json:
        is_one_file = len(sources) == 1 and not os.path.isdir(sources[0])
        print_json(results[0] if is_one_file else results)
    return int(not all(facts["ok"] for facts in results))


def _header_fields(header: Header) -> list[tuple[int, str, str]]:
    head = encode_header(header.dtype, header.shape)
    fields = [(0, 2, "always zero"), (2, 1, f"type: {header.dtype.name}")]
    fields.append((3, 1, f"dimensions: {len(header.shape)}"))
    for axis, size in enumerate(header.shape):
        fields.append((4 + 4 * axis, 4, f"size of dimension {axis}: {size}"))
    return [(at, head[at : at + length].hex(" "), meaning) for at, length, meaning in fields]


def header_rows(header: Header) -> list[tuple[str, object]]:
    return [
        ("type", f"{header.dtype.name} (magic number {header.magic})"),
        ("shape", " x ".join(map(str, header.shape)) or "scalar"),
        ("container", header.compression or "none"),
        ("data", f"{human_size(header.nbytes)} after a header of {header.offset} bytes"),
    ]


def info(options: Namespace) -> int:
    """Describe files from their headers."""

    def examine(path: str) -> Facts:
        with open_idx(path, ReadOptions(strict=options.strict)) as reader:
            reader.check_length()
        reader.warn_of_surplus()
        fresh, is_stale = holdings(path, options.cache)
        if fresh or is_stale:
            state = "cached" if fresh else "stale"
        else:
            state = "not cached" if reader.header.compression else "not needed"
        facts = reader.header._asdict()
        facts.update(file_size=os.path.getsize(path), cache=state, cache_entries=fresh)
        if options.hex:
            facts.update(fields=_header_fields(reader.header))
        return facts

    def show(facts: Facts) -> None:
        if facts["ok"]:
            print(printable(facts["path"]))
            rows = header_rows(Header(*(facts[field] for field in Header._fields)))
            rows += [("file", human_size(facts["file_size"])), ("cache", facts["cache"])]
            print_table(rows + [("", path) for path in facts["cache_entries"]], "  ")
            if options.hex:
                print()
                print_table([("offset", "bytes", "meaning"), *facts["fields"]], "  ")

    return _each_file(options, examine, show)


def check_file(path: str, reading: ReadOptions) -> Facts:
    with open_idx(path, reading) as reader:
        reader.check_readable()
        read_through(reader, lambda _: None)
    reader.warn_of_surplus()
    return reader.header._asdict()


def verify(options: Namespace) -> int:
    """Read files to the end and check them."""

    def show(facts: Facts) -> None:
        verdict = f"ok, {describe_array(facts['dtype'], facts['shape'])}" if facts["ok"] else "BAD"
        print(f"{printable(facts['path'])}: {verdict}", flush=True)

    reading = ReadOptions(strict=options.strict)
    return _each_file(options, lambda path: check_file(path, reading), show)
