import numpy as np
import pytest
from whisper_spec.families.whisper.safeguards.retakes import keep_segment_or_takes

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.options import DecodeOptions
from whisper_spec.speculation.row import Choice
from whisper_spec.transcript.decoded import DecodedSegment, DecodedWord
from whisper_spec.transcript.stats import Stats
from whisper_spec.window import Detection, Purpose, Request, Result, Window

AUDIO = Excerpt(0, np.ones(250 * 512, np.float32), np.ones(250, np.bool_))  # 8 s of speech


def new_window(audio=AUDIO, no_speech_prob=0.0, purpose=Purpose.TRANSCRIPT, **options):
    request = Request(DecodeOptions(**options), "full", [], {}, [])
    return Window(audio, request, Stats(), purpose, language="en", detection=Detection({}, no_speech_prob))


def decode(whisper, window, *attempts):
    """Plays the model's part. An attempt is a list of (text or a timestamp in seconds, log-probability)."""
    vocabulary = whisper.vocabulary
    decoding = whisper.decode(window, None, 0)
    for attempt in attempts:
        row = next(decoding)
        for item, logprob in attempt:
            for token in vocabulary.encode(item) if isinstance(item, str) else [vocabulary.timestamp(item)]:
                row.commit(Choice(token, logprob), False)
        row.commit(Choice(vocabulary.end_of_text, logprob), False)
    with pytest.raises(StopIteration) as end:
        next(decoding)
    return end.value.value


def sentence(logprob, start=0, end=8, text=" This part was heard clearly enough, and it fills the whole window." * 2):
    return [(start, logprob), (text, logprob), (end, logprob)]


@pytest.mark.parametrize(("seconds", "may_stop"), [(4.0, False), (7.5, True)])
def test_an_opened_segment_needs_text_while_a_second_of_speech_is_left(whisper, seconds, may_stop):
    vocabulary = whisper.vocabulary
    first, time = vocabulary.first_timestamp, vocabulary.timestamp(seconds)
    row = next(whisper.decode(new_window(), None, 0))
    assert (whisper.rules.allowed(row, [first, 5, time, time]).text_end > vocabulary.end_of_text) == may_stop
    assert whisper.rules.allowed(row, [first]).text_end > vocabulary.end_of_text  # there may be no words


@pytest.mark.parametrize(("logprob", "n_segments", "n_children"), [(-0.3, 2, 0), (-2.0, 1, 1)])
def test_an_improbable_last_segment_is_judged_in_a_window_of_its_own(whisper, logprob, n_segments, n_children):
    result = decode(whisper, new_window(), sentence(-0.1, end=4) + sentence(logprob, 4, 8, " Thank you."))
    assert (len(result.segments), len(result.children)) == (n_segments, n_children)


@pytest.mark.parametrize(("end", "certain", "expected"), [(6, (1, 7), [(6.4, 8)]), (8, (1, 7), []), (6, (1,), [])])
def test_a_sure_word_after_a_pause_that_no_segment_reaches_is_heard_alone(whisper, end, certain, expected):
    speech = np.ones(250, np.bool_)
    speech[185:215] = speech[230:] = False
    audio = Excerpt(0, AUDIO.samples, speech, certain_seconds=certain)
    result = decode(whisper, new_window(audio), sentence(-0.1, end=end))
    assert [(child.audio.start_seconds, child.audio.end_seconds) for child in result.children] == expected
    assert len(result.segments) == 1


def test_a_segment_that_a_review_has_dropped_still_gives_way_to_its_takes():
    take = new_window()
    take.finish(Result([DecodedSegment(0, 1, [DecodedWord([1], " Go. Go.")], None)]))
    result = Result([], [take])
    keep_segment_or_takes(result, DecodedSegment(0, 1, [DecodedWord([1], " Go.")], None), [take])
    assert (result.segments, result.children) == ([], [take])


def test_fallback_stops_at_the_first_attempt_that_passes_and_keeps_it(whisper):
    result = decode(whisper, new_window(), sentence(-1.5), sentence(-1.2), sentence(-0.5))
    assert result.kept.temperature == 0.4


def test_a_repetitive_attempt_splits_the_window_unless_an_earlier_one_is_better(whisper):
    repeats = " No, he said." * 12
    assert len(decode(whisper, new_window(), sentence(-0.1, text=repeats)).children) == 2
    result = decode(whisper, new_window(), sentence(-1.1), sentence(-1.5, text=repeats))
    assert (result.kept.temperature, result.children) == (0, [])


@pytest.mark.parametrize(("purpose", "n_segments"), [(Purpose.TRANSCRIPT, 0), (Purpose.SINGLE_PASS, 1)])
def test_improbable_text_in_probable_silence_is_dropped_except_in_a_single_pass(whisper, purpose, n_segments):
    window = new_window(no_speech_prob=0.9, purpose=purpose, fallback=False)
    assert len(decode(whisper, window, sentence(-1.5)).segments) == n_segments


@pytest.mark.parametrize(
    ("heard_again", "expected"), [(" No, said he.", " No, said he. No, said he."), (" No.", " No, said he.")]
)
def test_a_segment_gives_way_to_its_takes_only_if_they_have_much_more_text(heard_again, expected):
    def result_with(text):
        return Result([DecodedSegment(0, 1, [DecodedWord([], text)], None)])

    window = new_window()
    window.finish(result_with(" No, said he."))
    takes = [window.child(half) for half in AUDIO.halves()]
    for take in takes:
        take.finish(result_with(heard_again))
    window.result.children += takes
    keep_segment_or_takes(window.result, window.result.segments[0], takes)
    assert "".join(segment.text for segment in window.all_segments()) == expected
