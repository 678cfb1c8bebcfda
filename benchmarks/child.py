"""Runs code in a new interpreter."""

import os
import subprocess
import sys
import textwrap
from ast import literal_eval


def environment(**variables):
    """That of this process, with more variables."""
    found = os.environ | variables
    # An installed package has its bytecode; a checkout may have to write it first.
    found.pop("PYTHONDONTWRITEBYTECODE", None)
    return found


class Child:
    """Runs `setup` at once, and `timed` when called, so that start-up stays out of the timing."""

    def __init__(self, setup, timed, after="None"):
        steps = [setup, "print(flush=True); input()", timed, "print(flush=True); input()"]
        code = "\n".join(map(textwrap.dedent, [*steps, f"print(repr({after}))"]))
        pipe = subprocess.PIPE
        command = [sys.executable, "-c", code]
        self.process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, text=True, env=environment()
        )
        self._await()

    def _await(self):
        assert self.process.stdout.readline() == "\n", "the child process failed"

    def __call__(self):
        print(file=self.process.stdin, flush=True)
        self._await()

    def finish(self):
        """The value of `after`."""
        return literal_eval(self.process.communicate("\n")[0])

    def close(self):
        self.process.kill()
        self.process.wait()


# Defines memory(field), in MB, from Linux's /proc. ru_maxrss would inherit the parent's peak.
MEMORY = """
def memory(field):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) * 1024 / 1e6 for line in status if line.startswith(field))
"""
