"""A Python process that stays open, so that its startup time is incurred once."""

import atexit
import pickle
import subprocess
import tempfile

# Replies go out on a copy of stdout, so that nothing that the code prints can mix with them.
_LOOP = """
import os, pickle, sys, traceback
replies, names = os.fdopen(os.dup(1), "wb"), {}
os.dup2(2, 1)
while sys.stdin.buffer.peek(1):
    code, values = pickle.load(sys.stdin.buffer)
    try:
        names.update(values, result=None)
        exec(code, names)
        reply = pickle.dumps((names["result"], None))
    except Exception:
        reply = pickle.dumps((None, traceback.format_exc()))
    replies.write(reply)
    replies.flush()
"""


class WorkerError(RuntimeError):
    """The code that a worker was given raised an error."""


class Worker:
    """Runs code in `python`, in an empty directory. Names last from one call to the next."""

    def __init__(self, python, env):
        self.directory = tempfile.TemporaryDirectory()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(
            [python, "-c", _LOOP], cwd=self.directory.name, env=env, **pipes
        )
        atexit.register(self.close)

    def run(self, code, **values):
        """Run `code` with these `values` defined, and return what it sets ``result`` to."""
        pickle.dump((code, values), self.process.stdin)
        self.process.stdin.flush()
        result, failure = pickle.load(self.process.stdout)
        if failure:
            raise WorkerError(f"The other process failed:\n{failure}")
        return result

    def close(self):
        self.process.stdin.close()
        self.process.wait()
        self.directory.cleanup()
