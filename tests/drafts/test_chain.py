from tests.support.speech import sample, without_stats
from whisper_spec import Transcriber
from whisper_spec.drafts import DRAFT_KINDS
from whisper_spec.drafts.chain import DraftKind


class PhraseDrafts(DraftKind):
    """A whole kind of draft, which knows one phrase."""

    @classmethod
    def prepare(cls, options, family):
        return family.tokenize(" small model")

    def assign_row(self, index, window, has_fallback):
        self.phrase = window.request.draft_inputs[PhraseDrafts]
        return "phrase"

    def propose(self, rows, n_rows):
        return [self.phrase[: row.room_for_proposal] for row in rows]


def test_a_new_kind_of_draft_needs_only_its_class_and_one_entry(tiny, monkeypatch):
    plain = tiny.transcribe(sample("hello.wav"))
    monkeypatch.setattr("whisper_spec.drafts.chain.DRAFT_KINDS", (*DRAFT_KINDS, f"{__name__}:PhraseDrafts"))
    transcriber = Transcriber("tiny", None, device="cpu")

    drafted = transcriber.transcribe(sample("hello.wav"))
    assert without_stats(drafted) == without_stats(plain)
    assert drafted.stats.draft == "phrase" and drafted.stats.drafted > drafted.stats.accepted >= 2
    assert transcriber.transcribe(sample("hello.wav"), speculate="never").stats.drafted == 0
