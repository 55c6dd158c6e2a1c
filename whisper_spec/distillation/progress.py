"""What a distillation tells its caller while it runs."""

from typing import Protocol


class Progress(Protocol):
    def advance(self, stage: str, done: float, total: float) -> None: ...

    def say(self, line: str) -> None: ...

    def skip(self, error: Exception) -> None:
        """A recording failed, and the work goes on with the rest."""
