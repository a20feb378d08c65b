"""Work that a worker repeats in the background."""

import logging
import threading
from collections.abc import Callable

from demur.app.serving.registry_writer import cause_of

log = logging.getLogger("demur")

_STOP_SECONDS = 2.0  # that the last run may take, so that a slow registry cannot hold up a shutdown


class Chore:
    """A thread that calls `work` when it starts, then every `seconds`, and once more when it stops.

    If `work` returns True it has more to do, and is called again at once. `name` says what it does,
    and completes the log's message "could not ...".
    """

    def __init__(self, name: str, seconds: float, work: Callable[[], bool | None]) -> None:
        self._seconds = seconds
        self._work = work
        self._failing = False
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._repeat, name=name, daemon=True)

    def start(self) -> None:
        """Start the thread."""
        self._thread.start()

    def stop(self) -> None:
        """Ask the thread to stop, and wait briefly for its last run."""
        self._stopping.set()
        self._thread.join(_STOP_SECONDS)

    def _repeat(self) -> None:
        """Do the work until the thread is asked to stop, and then one last time."""
        while True:
            has_more = self._run()
            if self._stopping.wait(0 if has_more else self._seconds):
                break
        self._run()

    def _run(self) -> bool:
        """Do the work once, and return whether there is more. Log the first failure of a series."""
        try:
            has_more = bool(self._work())
        except Exception as error:  # the next run tries again
            if not self._failing:
                log.error(f"could not {self._thread.name}", extra={"error": cause_of(error)})
            self._failing = True
            return False
        self._failing = False
        return has_more
