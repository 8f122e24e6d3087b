"""The time that a run of `tune` has, and the bar that shows it."""

import contextlib
import math
import threading
import time
from collections.abc import Iterator

from compiler_rl import progress


class Budget:
    def __init__(self, deadline: float | None) -> None:
        """`deadline` is on the monotonic clock."""
        self.began, self._deadline = time.monotonic(), math.inf if deadline is None else deadline

    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def share_used(self) -> float:
        """0 without a deadline."""
        return min((time.monotonic() - self.began) / max(self._deadline - self.began, 1e-3), 1)

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        """The search plans its builds to end by the deadline, so the bar follows the clock."""
        if self._deadline == math.inf:
            yield
            return
        ended = threading.Event()
        layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"

        def follow() -> None:
            while not ended.wait(1):
                left = self.seconds_left()
                note = f"at most {math.ceil(left / 60)} min left" if left > 0 else "last builds"
                bar.set_postfix_str(note, refresh=False)
                bar.update(self.share_used() - bar.n)

        with progress.bar("Tuning", 1, leave=False, delay=5, bar_format=layout) as bar:
            thread = threading.Thread(target=follow, daemon=True)
            thread.start()
            try:
                yield
            finally:
                ended.set()
                thread.join()
