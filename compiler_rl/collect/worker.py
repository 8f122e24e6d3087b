"""A local worker process: pickled requests on standard input, replies on standard output."""

import dataclasses
import os
import pickle
import tempfile
import traceback
from pathlib import Path


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A stray print must not land among the replies.
    requests = open(0, "rb")  # noqa: SIM115
    while requests.peek(1):
        function, task, workspace = pickle.load(requests)
        try:
            with tempfile.TemporaryDirectory(dir=workspace.scratch) as folder:
                reply = (True, function(task, dataclasses.replace(workspace, scratch=Path(folder))))
        except Exception as error:
            error.add_note(f"In a worker:\n{traceback.format_exc()}")
            reply = (False, error)
        replies.write(pickle.dumps(reply))
        replies.flush()


if __name__ == "__main__":
    serve()
