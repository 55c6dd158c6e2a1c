import numpy as np
import pytest

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.families.whisper.row import WhisperRow
from whisper_spec.families.whisper.safeguards import Safeguards
from whisper_spec.families.whisper.timing import last_sure_speech
from whisper_spec.options import DecodeOptions
from whisper_spec.speculation.row import Choice
from whisper_spec.transcript.stats import Stats
from whisper_spec.window import Request, Window

AUDIO = Excerpt(0, np.ones(250 * 512, np.float32), np.ones(250, np.bool_))  # 8 s of speech


@pytest.mark.parametrize(("seconds", "may_stop"), [(4.0, False), (7.5, True)])
def test_an_opened_segment_needs_text_while_a_second_of_speech_is_left(whisper, seconds, may_stop):
    vocabulary = whisper.vocabulary
    first, time = vocabulary.first_timestamp, vocabulary.first_timestamp + round(seconds * 50)
    row = WhisperRow(0, [0], 448, frozenset(), speech_until=first + last_sure_speech(AUDIO))
    assert (whisper.rules.allowed(row, [first, 5, time, time]).text_end > vocabulary.end_of_text) == may_stop
    assert whisper.rules.allowed(row, [first]).text_end > vocabulary.end_of_text  # there may be no words


@pytest.mark.parametrize(("logprob", "n_passages", "n_children"), [(-0.3, 2, 0), (-2.0, 1, 1)])
def test_an_improbable_last_segment_is_judged_in_a_window_of_its_own(whisper, logprob, n_passages, n_children):
    vocabulary = whisper.vocabulary
    window = Window(AUDIO, Request(DecodeOptions(), False, [], {}, []), Stats(), language="en")
    first, end = vocabulary.first_timestamp, vocabulary.end_of_text
    row = WhisperRow(0, [0], 448, frozenset([end]), speech_until=first + last_sure_speech(AUDIO))
    for token in [first, *vocabulary.encode(" This part was heard clearly enough."), first + 200, first + 200]:
        row.commit(Choice(token, -0.1), False)
    for token in [*vocabulary.encode(" Thank you."), first + 400, end]:
        row.commit(Choice(token, logprob), False)
    Safeguards(window, vocabulary).settle([row])
    assert (len(window.passages), len(window.children)) == (n_passages, n_children)
