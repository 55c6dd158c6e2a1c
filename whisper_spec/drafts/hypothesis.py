"""A live utterance's last partial text as the draft for the next one, and for the final."""

from whisper_spec.drafts.text import KnownText, TextDrafts
from whisper_spec.families.family import Family
from whisper_spec.options import DecodeOptions
from whisper_spec.speculation.text_index import LONGEST_MATCH
from whisper_spec.transcript.spoken_lines import Line
from whisper_spec.window import Window


class HypothesisDrafts(TextDrafts):
    name = "hypothesis"
    least_evidence = LONGEST_MATCH  # the text is of this very audio, so one matching token is enough

    @classmethod
    def prepare(cls, options: DecodeOptions, family: Family) -> None:
        """Each window brings its own text."""

    def _text_for(self, window: Window) -> KnownText | None:
        if not window.hypothesis:
            return None
        return KnownText.of([Line(window.hypothesis, window.audio.start_seconds)], self.models.family)
