"""Timing whole processes, start-up included."""

import os
import subprocess
import sys
from dataclasses import dataclass

# A child starts out with the peak memory of its parent, so a small process stands in between.
_LAUNCHER = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(os.waitstatus_to_exitcode(status))
"""


def run_process(command, directory, **environment):
    """Run `command` in `directory`, and return its CPU seconds and its peak resident bytes."""
    # An installation has its bytecode, which a development environment may be set not to write.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", **environment}
    launched = [sys.executable, "-c", _LAUNCHER, *map(str, command)]
    process = subprocess.run(launched, cwd=directory, env=env, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"{command} failed:\n{process.stderr[-2000:]}")
    return tuple(map(float, process.stdout.split()))


def measure_process(call):
    """Return the better of two runs, since the first may compile; a long one is not repeated."""
    first = call()
    return first if first[0] > 30 else min(first, call())


@dataclass
class ProcessPeer:
    """A peer that is timed from its start to its exit."""

    name: str
    command: list
    directory: object

    def measure_seconds(self, data):
        return measure_process(lambda: run_process(self.command, self.directory))[0]
