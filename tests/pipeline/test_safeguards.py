import numpy as np
import pytest

from whisper_spec.audio.window import Excerpt
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.safeguards import Attempt, Safeguards
from whisper_spec.pipeline.task import Task
from whisper_spec.pipeline.timing import last_sure_speech
from whisper_spec.speculation.row import Choice
from whisper_spec.whisper.row import WhisperRow
from whisper_spec.whisper.rules import allowed_after

WINDOW = Excerpt(0, np.ones(250 * 512, np.float32), np.ones(250, np.bool_))  # 8 s of speech


@pytest.mark.parametrize(("seconds", "may_stop"), [(4.0, False), (7.5, True)])
def test_an_opened_segment_needs_text_while_a_second_of_speech_is_left(lineup, seconds, may_stop):
    vocabulary = lineup().vocabulary
    first, time = vocabulary.first_timestamp, vocabulary.first_timestamp + round(seconds * 50)
    until = first + last_sure_speech(WINDOW)
    assert (
        allowed_after([first, 5, time, time], vocabulary, True, until).text_end > vocabulary.end_of_text
    ) == may_stop
    assert allowed_after([first], vocabulary, True, until).text_end > vocabulary.end_of_text  # there may be no words


@pytest.mark.parametrize(("logprob", "n_passages", "n_children"), [(-0.3, 2, 0), (-2.0, 1, 1)])
def test_an_improbable_last_segment_is_judged_in_a_window_of_its_own(lineup, logprob, n_passages, n_children):
    vocabulary, task = lineup().vocabulary, Task(WINDOW, "en")
    first, end = vocabulary.first_timestamp, vocabulary.end_of_text
    row = WhisperRow(0, [0], 448, frozenset([end]), speech_until=first + last_sure_speech(WINDOW))
    for token in [first, *vocabulary.encode(" This part was heard clearly enough."), first + 200, first + 200]:
        row.commit(Choice(token, -0.1), False)
    for token in [*vocabulary.encode(" Thank you."), first + 400, end]:
        row.commit(Choice(token, logprob), False)
    Safeguards(DecodeOptions(), vocabulary, False).settle(task, [Attempt.of(row, task, 0.0, vocabulary)])
    assert (len(task.passages), len(task.children)) == (n_passages, n_children)
