"""The command line: parse, call the library, print."""

import errno
import io
import os
import sys
import warnings
from collections.abc import Sequence

from idxmap._advice import called_by
from idxmap._cli.output import FAILURES, report
from idxmap._cli.parser import as_caller, parse


def _is_closed_pipe(error: Exception) -> bool:
    closed = errno.EINVAL if sys.platform == "win32" else errno.EPIPE
    return (
        isinstance(error, OSError) and error.errno in (closed, errno.EPIPE) and not error.filename
    )


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0, 1 after an error, or 2 for wrong usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    checking = False
    try:
        try:
            options = parse(arguments)
            checking = options.run.__name__ == "verify"
            with warnings.catch_warnings(), called_by(as_caller(options)):
                warnings.showwarning = lambda message, *_: report(f"warning: {message}")
                return int(options.run(options) or 0)
        finally:
            print(end="", flush=True)
    except KeyboardInterrupt:
        return 130
    except FAILURES as error:
        if not _is_closed_pipe(error):
            report(error)
            return 1
        # The reader, such as `head`, has seen enough. Python flushes once more on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return int(checking)  # A check that was cut short has not passed.
