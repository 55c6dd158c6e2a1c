import numpy as np
import pytest

from tests.support.speech import corpus, read, silence, words
from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.options import DecodeOptions
from whisper_spec.transcript.passages import Passage, Piece
from whisper_spec.window import Request, Window


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "takes", "gap_seconds"),
    [("1688-142285-0002", 2, 0.5), ("237-134500-0003", 4, 0.3), ("237-134500-0001", 6, 0.4)],
)
def test_takes_that_the_model_writes_once_are_all_kept(base, name, takes, gap_seconds):
    (row,) = (row for row in corpus("librispeech-clean") + corpus("librispeech-other") if row["audio"].stem == name)
    take = np.concatenate([read(row["audio"])[0], silence(gap_seconds)])
    transcript = base.transcribe(np.tile(take, takes), language="en")
    assert round(len(words(transcript.text)) / len(words(row["text"]))) == takes


@pytest.mark.parametrize(
    ("heard_again", "expected"), [(" No, said he.", " No, said he. No, said he."), (" No.", " No, said he.")]
)
def test_a_doubted_passage_gives_way_only_to_much_more_text(heard_again, expected):
    def passage(text):
        return Passage(0, 1, [Piece([], text)], None)

    window = Window(Excerpt(0, silence(2), None), Request(DecodeOptions(), False, [], {}, []), None)
    window.passages = [passage(" No, said he.")]
    for half in (window.audio.part(0, 30), window.audio.part(30, 60)):
        window.add_child(half, doubts=window.passages[0])
        window.children[-1].passages = [passage(heard_again)]
    window.settle_doubts()
    assert "".join(own.text for each in window.with_descendants() for own in each.passages) == expected
