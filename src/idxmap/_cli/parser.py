"""The commands and their options."""

import glob
import os
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from idxmap._cli import cache, convert, datasets, demo, exchange, files, run, show
from idxmap._cli.augment import parse_steps
from idxmap._core.advice import Caller
from idxmap._core.io.paths import local_path
from idxmap._version import __version__

_EXAMPLES = """examples:
  idxmap run train.py --epochs 3
  idxmap demo
  idxmap info train-images-idx3-ubyte.gz --hex
  idxmap download mnist
  idxmap show mnist --random 3
  idxmap stats ./data --split test

Run `idxmap COMMAND --help` for a command's options."""


def _whole_number(minimum: int, text: str) -> int:
    if not text.isdecimal() or int(text) < minimum:
        raise ArgumentTypeError(f"expected a whole number from {minimum} up, found {text!r}")
    return int(text)


def _folder(text: str) -> str:
    if text in ("", "off"):
        raise ArgumentTypeError(f"this command needs a folder, not {text!r}")
    return text


def _folder_or_off(text: str) -> str | bool:
    if text == "off":
        return False
    return _folder(text)


def _add_command(
    commands: Any, name: str, run: Callable[..., object], examples: Sequence[str]
) -> ArgumentParser:
    """Add a command, described by its function's docstring. Each example is its arguments."""
    parser: ArgumentParser = commands.add_parser(
        name,
        help=run.__doc__,
        description=run.__doc__,
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    lines = [f"  {parser.prog} {example}".rstrip() for example in examples]
    parser.epilog = "\n".join(["examples:", *lines])
    parser.set_defaults(run=run)
    return parser


def _add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def _add_strict(parser: ArgumentParser) -> None:
    help = "only warn of bytes after the data"
    parser.add_argument("--no-strict", dest="strict", action="store_false", help=help)


def _add_cache_folder(parser: ArgumentParser) -> None:
    help = "the cache folder (default: IDXMAP_CACHE_DIR, else the user's)"
    parser.add_argument("--cache", type=_folder, metavar="FOLDER", help=help)


def _add_split_and_root(parser: ArgumentParser, default_split: str) -> None:
    parser.add_argument("--split", help=f"train, test or a prefix (default: {default_split})")
    parser.add_argument("--root", help="where datasets are kept by name (default: IDXMAP_DATA_DIR)")


def _add_dataset_options(parser: ArgumentParser, split: str = "train, or the only split") -> None:
    _add_split_and_root(parser, split)
    help = "leave EMNIST as its files have it"
    parser.add_argument("--as-stored", action="store_true", help=help)
    help = "the cache folder, or 'off' to decode into memory"
    parser.add_argument("--cache", type=_folder_or_off, default=True, metavar="FOLDER", help=help)
    _add_strict(parser)


def _add_run(commands: Any) -> None:
    examples = ["train.py --epochs 3", "-m package.module", "torchrun train.py", "./job.sh"]
    parser = _add_command(commands, "run", run.run, examples)
    help = "what you would write after `python`, or any command, and its arguments"
    parser.add_argument("words", nargs="+", metavar="PROGRAM", help=help)


def _add_demo(commands: Any) -> None:
    parser = _add_command(commands, "demo", demo.demo, ["", "t10k-images-idx3-ubyte.gz"])
    parser.add_argument("file", nargs="?", metavar="FILE", help="default: synthetic digits")
    help = "make the temporary cache here"
    parser.add_argument("--cache", type=_folder, metavar="FOLDER", help=help)
    _add_strict(parser)


def _add_info(commands: Any) -> None:
    parser = _add_command(commands, "info", files.info, ["*.gz", "labels.idx --hex", "./data"])
    parser.add_argument("files", nargs="+", metavar="FILE", help="or a folder, for its IDX files")
    parser.add_argument("--hex", action="store_true", help="explain the header's bytes")
    _add_cache_folder(parser)
    _add_strict(parser)
    _add_json(parser)


def _add_show(commands: Any) -> None:
    examples = [
        "images.gz 0 1",
        "mnist --label 7 --random 32 --png 7.png",
        'mnist --augment "affine(15, (0.1, 0.1)), flip" --seed 0 --png draws.png',
    ]
    parser = _add_command(commands, "show", show.show, examples)
    parser.add_argument("source", metavar="FILE-or-DATASET")
    parser.add_argument("indices", nargs="*", type=int, metavar="INDEX", help="default: the first")
    help = "choose N images at random"
    parser.add_argument("--random", type=partial(_whole_number, 1), metavar="N", help=help)
    parser.add_argument("--label", metavar="K", help="only this class, by number or name")
    parser.add_argument("--png", metavar="OUT", help="write a contact sheet instead")
    help = "steps of idxmap.augment, as in 'crop(28, 4), flip'; a sheet has a row of draws each"
    parser.add_argument(
        "--augment", type=parse_steps, action="extend", default=[], metavar="STEPS", help=help
    )
    help = "fixes --random and --augment"
    parser.add_argument("--seed", type=partial(_whole_number, 0), help=help)
    _add_dataset_options(parser)


def _add_stats(commands: Any) -> None:
    examples = ["fashion-mnist", "./data --split test --json", "images.gz"]
    parser = _add_command(commands, "stats", datasets.stats, examples)
    parser.add_argument("source", metavar="DATASET", help="a folder, a name or an images file")
    _add_dataset_options(parser)
    _add_json(parser)


def _add_verify(commands: Any) -> None:
    parser = _add_command(commands, "verify", files.verify, ["*.gz", "./data"])
    parser.add_argument("files", nargs="+", metavar="FILE", help="or a folder, for its IDX files")
    _add_strict(parser)
    _add_json(parser)


def _add_convert(commands: Any) -> None:
    examples = ["images.gz images.npy", "labels.npy labels.idx.xz"]
    parser = _add_command(commands, "convert", convert.convert, examples)
    parser.add_argument("input", metavar="IN")
    parser.add_argument("output", metavar="OUT", help=".npy; or IDX, packed if .gz .xz .bz2 .zip")
    parser.add_argument("--force", action="store_true", help="overwrite OUT")
    _add_strict(parser)


def _add_import(commands: Any) -> None:
    examples = ["pictures data --size 28 --gray", "x.csv data --labels y.csv", "mnist.npz data"]
    parser = _add_command(commands, "import", exchange.import_, examples)
    parser.add_argument("source", metavar="SOURCE", help="pictures, a table, .npz or .npy")
    parser.add_argument("folder", metavar="FOLDER", help="where the IDX files go")
    parser.add_argument("--split", help="the only one to write (default: as the source says)")
    help = "resize the pictures"
    parser.add_argument("--size", type=exchange.parse_sizes, metavar="HxW", help=help)
    color = parser.add_mutually_exclusive_group()
    color.add_argument("--color", action="store_const", const=True, help="RGB for all pictures")
    color.add_argument("--gray", dest="color", action="store_const", const=False, help="or grey")
    help = "in a table: a name, a number from 0, first, last or none"
    parser.add_argument("--label-column", type=exchange.parse_column, metavar="COLUMN", help=help)
    help = "of one image in a table or an array"
    parser.add_argument("--shape", type=exchange.parse_sizes, metavar="HxW[xC]", help=help)
    parser.add_argument("--labels", metavar="FILE", help="a table or an array with the labels")
    help = "leave out rows without a picture, and pictures without a row"
    parser.add_argument("--skip-unmatched", action="store_true", help=help)
    parser.add_argument("--encoding", help="of a CSV file, such as cp1252 (default: UTF-8)")
    parser.add_argument("--force", action="store_true", help="overwrite the splits in FOLDER")


def _add_export(commands: Any) -> None:
    examples = ["mnist train.csv", "./data everything.npz", "fashion-mnist pictures"]
    parser = _add_command(commands, "export", exchange.export, examples)
    parser.add_argument("source", metavar="DATASET", help="a folder, a name or an images file")
    parser.add_argument("target", metavar="TARGET", help=".csv, .csv.gz, .npz, or a folder for PNG")
    parser.add_argument("--force", action="store_true", help="overwrite TARGET")
    _add_dataset_options(parser, "for .npz all; else train, or the only split")


def _add_download(commands: Any) -> None:
    examples = ["", "mnist", "qmnist --split nist"]
    parser = _add_command(commands, "download", datasets.download, examples)
    parser.add_argument("name", nargs="?", metavar="NAME")
    _add_split_and_root(parser, "train and test")
    parser.add_argument("--mirror", metavar="URL", help="use instead of the public mirrors")


def _add_cache(commands: Any) -> None:
    parent = commands.add_parser(
        "cache",
        help="Manage cache entries.",
        epilog="examples:\n  idxmap cache list\n  idxmap cache build *.gz\n  idxmap cache prune",
        formatter_class=RawDescriptionHelpFormatter,
    )
    actions = parent.add_subparsers(required=True, metavar="ACTION")

    parser = _add_command(actions, "list", cache.list_entries, ["", "--json"])
    _add_json(parser)
    _add_cache_folder(parser)

    examples = ["*.gz", "train-images-idx3-ubyte.gz --dtype native"]
    parser = _add_command(actions, "build", cache.build, examples)
    parser.add_argument("files", nargs="+", metavar="FILE")
    parser.add_argument("--dtype", type=cache.dtype, help="as in load; datasets use native")
    parser.add_argument("--normalize", action="store_true", help="divide uint8 by 255")
    _add_cache_folder(parser)
    _add_strict(parser)

    for action in cache.verify, cache.prune, cache.clear:
        parser = _add_command(actions, action.__name__, action, [""])
        _add_cache_folder(parser)


def _build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="idxmap",
        description="Look at, check, make and convert IDX files, the format of MNIST.",
        epilog=_EXAMPLES,
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"idxmap {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_run(commands)
    _add_demo(commands)
    _add_info(commands)
    _add_show(commands)
    _add_stats(commands)
    _add_verify(commands)
    _add_convert(commands)
    _add_import(commands)
    _add_export(commands)
    _add_download(commands)
    _add_cache(commands)
    return parser


def _expand_patterns(words: list[str]) -> list[str]:
    """Replace each pattern by the files that match it. One without a match stays."""
    paths = []
    for word in words:
        paths.extend(glob.glob(word) or [word])
    return paths


def as_caller(options: Namespace) -> Caller:
    """Return the options of the chosen command that a message may advise."""
    return Caller(
        lenient="--no-strict" if "strict" in options else "",
        no_cache="--cache off" if "as_stored" in options else "",
        cache_folder="--cache FOLDER" if "cache" in options else "",
        is_command=True,
    )


def parse(arguments: Sequence[str] | None) -> Namespace:
    if arguments is None:
        arguments = sys.argv[1:]
    match arguments:
        case ["run", first, *others] if first not in ("-h", "--help"):
            # These are the program's. argparse would take some for options, and drop a `--`.
            return Namespace(run=run.run, words=[first, *others])
    parser = _build_parser()
    options, rest = parser.parse_known_args(arguments)
    # argparse leaves over the values that follow an option, as in `show mnist --split test 5`.
    for word in rest:
        if "indices" in options and re.fullmatch(r"-?\d+", word):
            options.indices.append(int(word))
        elif "files" in options and not word.startswith("-"):
            options.files.append(word)
        else:
            parser.error(f"unrecognized argument: {word!r}")
    if "source" in options:
        options.source = local_path(options.source)
    if "files" in options and os.name == "nt":  # Its shells leave patterns to the program.
        options.files = _expand_patterns(options.files)
    if "indices" in options and options.indices and options.random:
        parser.error("give either INDEX or --random")
    return options
