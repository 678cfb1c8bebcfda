"""The command line: parse, call the library, print."""

import errno
import io
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence

from idxmap._cli.output import FAILURES, report
from idxmap._cli.parser import as_caller, parse
from idxmap._core.advice import called_by


def _is_closed_pipe(error: Exception) -> bool:
    if not isinstance(error, OSError) or error.filename:
        return False
    if sys.platform == "win32" and error.errno == errno.EINVAL:
        return True
    return error.errno == errno.EPIPE


def _run(options: Namespace) -> int:
    with warnings.catch_warnings(), called_by(as_caller(options)):
        warnings.showwarning = lambda message, *_: report(f"warning: {message}")
        status: int | None = options.run(options)
    return status or 0


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0, 1 after an error, or 2 for wrong usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status_if_cut_short = 0
    try:
        try:
            options = parse(arguments)
            if options.run.__name__ == "verify":  # A check that did not finish has not passed.
                status_if_cut_short = 1
            return _run(options)
        finally:
            print(end="", flush=True)  # So that a closed pipe shows here, even after --help.
    except KeyboardInterrupt:
        return 130
    except FAILURES as error:
        if not _is_closed_pipe(error):
            report(error)
            return 1
        # The reader, such as `head`, has seen enough. Python flushes once more on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return status_if_cut_short
