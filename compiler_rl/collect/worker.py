"""A local worker process: pickled requests on standard input, replies on standard output."""

import os
import pickle
import tempfile
import traceback
from pathlib import Path

from compiler_rl.problems.episode import Workspace


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A stray print must not land among the replies.
    requests = open(0, "rb")  # noqa: SIM115
    while requests.peek(1):
        function, task, toolchain, paths, scratch = pickle.load(requests)
        try:
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                reply = (True, function(task, Workspace(toolchain, paths, Path(folder))))
        except Exception as error:
            error.add_note(f"In a worker:\n{traceback.format_exc()}")
            reply = (False, error)
        replies.write(pickle.dumps(reply))
        replies.flush()


if __name__ == "__main__":
    serve()
