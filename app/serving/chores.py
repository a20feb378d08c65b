"""Work that a worker repeats in the background."""

import logging
import threading
from collections.abc import Callable

from demur.app.serving.registry_writer import cause_of

log = logging.getLogger("demur")

_STOP_SECONDS = 2.0  # for the last run


class Chore:
    """It runs at the start, every `seconds` and at the stop; at once again if it returns True."""

    def __init__(self, name: str, seconds: float, work: Callable[[], bool | None]) -> None:
        self._seconds, self._work, self._failing = seconds, work, False
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._repeat, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(_STOP_SECONDS)

    def _repeat(self) -> None:
        while not self._stopping.wait(0 if self._run() else self._seconds):
            pass
        self._run()

    def _run(self) -> bool | None:
        try:
            more, self._failing = self._work(), False
        except Exception as error:  # the next run will do it
            if not self._failing:
                log.error(f"could not {self._thread.name}", extra={"error": cause_of(error)})
            more, self._failing = False, True
        return more
