"""The user's own `Draft` as a kind of draft."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from whisper_spec.backends.interface import BatchShape
from whisper_spec.drafts.chain import DraftKind
from whisper_spec.drafts.model_pair import ModelPair
from whisper_spec.errors import DraftError
from whisper_spec.speculation.length import DraftLength
from whisper_spec.speculation.row import Row
from whisper_spec.speculation.user_draft import UserProposer, WindowContext
from whisper_spec.transcript.stats import timed
from whisper_spec.window import Window


class UserDrafts(DraftKind):
    """It is asked in every round, since only its author knows what it costs."""

    def __init__(self, models: ModelPair, shape: BatchShape) -> None:
        super().__init__(models, shape)
        self._name = type(models.user_draft).__name__
        self._windows: dict[int, Window] = {}
        self._proposer = None
        if models.user_draft is not None:
            self._proposer = UserProposer(models.user_draft, models.family.rules.biases.shape[1])

    def assign_row(self, index: int, window: Window, has_fallback: bool) -> str | None:
        if self._proposer is None:
            return None
        self._windows[index] = window
        context = self._context(window)
        with self._blaming_the_draft(window), timed(window.stats, "draft_encoder_seconds"):
            takes_window = self._proposer.assign_row(index, context, DraftLength.of(window.options.draft_length))
        return self._name if takes_window else None

    def start(self, row: Row) -> None:
        assert self._proposer
        self._proposer.start(row)

    def propose(self, rows: Sequence[Row], n_rows: int) -> list[list[int]]:
        assert self._proposer
        proposals = []
        for row in rows:
            with self._blaming_the_draft(self._windows[row.index]):
                proposals += self._proposer.propose([row])
        return proposals

    def _context(self, window: Window) -> WindowContext:
        assert window.encoding
        family, network = self.models.family, self.models.target.network
        return WindowContext(
            family.tokenize,
            family.detokenize,
            partial(network.by_frame, window.encoding.states, self.shape.padding),
            partial(network.array, window.audio.samples),
            language=window.language,
            start_seconds=window.audio.recording_start_seconds,
        )

    @contextmanager
    def _blaming_the_draft(self, window: Window) -> Iterator[None]:
        try:
            yield
        except Warning:  # the caller's filter has made it an error
            raise
        except (Exception, SystemExit) as error:  # sys.exit would end a job as if it were done
            failure = DraftError.of(f"the draft {self._name}", error)
            failure.window = window
            raise failure from error
