"""What every safeguard is."""

from collections.abc import Callable, Generator
from typing import NamedTuple

from whisper_spec.families.whisper.attempt import Attempt
from whisper_spec.families.whisper.row import WhisperRow
from whisper_spec.families.whisper.vocabulary import Vocabulary
from whisper_spec.speculation.row import Row
from whisper_spec.window import Result, Window

MIN_UTTERANCE_SECONDS = 0.6  # of speech in a child window that holds one utterance
_MIN_SPLIT_SECONDS = 4.0
_MAX_DEPTH = 8

NewRow = Callable[[float], WhisperRow]  # at a temperature, with no initial prompt or glossary
Confirming = Generator[Row, None, WhisperRow]


class Rejection(NamedTuple):
    result: Result  # what the window gives in place of the attempt's text
    overrules_earlier_attempts: bool = False  # if not, an earlier attempt that ranks higher is kept instead


class Safeguard:
    """Made for one window. It overrides one of the five methods, which are called in the order below."""

    guards_single_pass = False  # whether it also runs for `Window.is_single_pass`

    def __init__(self, window: Window, vocabulary: Vocabulary) -> None:
        self.window = window
        self.audio = window.audio
        self.options = window.options
        self.vocabulary = vocabulary
        self.may_add_children = window.depth < _MAX_DEPTH
        self.may_split = self.may_add_children and window.audio.seconds >= _MIN_SPLIT_SECONDS

    def prepare(self, row: WhisperRow) -> None:
        """Changes the rules of a row before it is decoded."""

    def confirm(self, first: WhisperRow, new_row: NewRow) -> Confirming:
        """May yield more rows to compare the first attempt with. Returns the row that counts as the first."""
        yield from ()
        return first

    def reject(self, attempt: Attempt) -> Rejection | None:
        """Rejects an attempt that no higher temperature can mend, which ends the fallback."""
        return None

    def repair(self, result: Result, kept: Attempt) -> None:
        """Changes the timed segments of the attempt that was kept, or adds children and warnings."""

    def review(self, result: Result) -> None:
        """Changes the segments once their words are timed, if they are to be."""
