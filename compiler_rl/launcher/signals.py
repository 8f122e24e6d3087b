"""Behaving under signals as clang would, though clang is in a process group of its own."""

import contextlib
import os
import resource
import signal
import subprocess
from collections.abc import Iterator
from typing import NoReturn

_FATAL = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_CLEAN_UP_SECONDS = 5


class Signalled(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def raise_on_fatal() -> None:
    """Turns the first fatal signal into `Signalled`, so that scratch files are removed."""

    def interrupt(number: int, frame: object) -> None:
        for each in _FATAL:
            signal.signal(each, signal.SIG_IGN)
        raise Signalled(number)

    for number in _FATAL:
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, interrupt)


@contextlib.contextmanager
def forwarded_to(child: subprocess.Popen[bytes]) -> Iterator[None]:
    """Passes on Ctrl-Z. If the block ends early, lets `child` remove its unfinished output."""
    group = os.getpgid(child.pid)

    def send(number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)

    def suspend(number: int, frame: object) -> None:
        send(signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, suspend)
        send(signal.SIGCONT)

    if signal.getsignal(signal.SIGTSTP) != signal.SIG_IGN:
        signal.signal(signal.SIGTSTP, suspend)
    try:
        yield
    except BaseException as reason:
        send(reason.number if isinstance(reason, Signalled) else signal.SIGTERM)
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(_CLEAN_UP_SECONDS)
        raise


def leave(status: int) -> NoReturn:
    """Ends this process as one ended whose `Popen.returncode` is `status`."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Clang's is the core worth having.
        if status != -signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    # Skips the interpreter's teardown, which takes longer than many a compile's decisions.
    os._exit(status if status >= 0 else 128 - status)
