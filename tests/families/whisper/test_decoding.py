"""The attempts at one window, the judge and the repairs, with the test in the model's part."""

import numpy as np
import pytest

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.options import DecodeOptions
from whisper_spec.speculation.row import Choice
from whisper_spec.transcript.stats import Stats
from whisper_spec.window import Detection, Purpose, Request, Window

CLEAR = " This part was heard clearly enough, and it fills the time."  # four seconds' worth
OTHER = " Another hearing gives us quite different words for that."


def sound(*decibels_down):
    """Four seconds of speech at each level under the talkers'. None is a pause."""
    noise = np.random.default_rng(0).normal(0, 0.1, 125 * 512).astype(np.float32)
    samples = np.concatenate([noise * (0 if down is None else 10 ** (-down / 20)) for down in decibels_down])
    speech = np.repeat([down is not None for down in decibels_down], 125)
    return Excerpt(0, samples, speech, talker_level=0.1)


def new_window(audio, no_speech_prob=0.0, purpose=Purpose.TRANSCRIPT, context=(), **options):
    request = Request(DecodeOptions(**options), "full", list(context), {}, [])
    return Window(audio, request, Stats(), purpose, language="en", detection=Detection({}, no_speech_prob))


def said(text, start, end, logprob=-0.05):
    return [(start, logprob), (text, logprob), (end, logprob)]


@pytest.fixture
def decode(whisper, monkeypatch):
    """Decodes a window with exactly these attempts, each a list of (text or a timestamp, log-probability).
    Words keep their rough times."""
    monkeypatch.setattr("whisper_spec.families.whisper.decoding.WindowDecoding._align", lambda *_: None)
    vocabulary = whisper.vocabulary

    def run(window, *attempts):
        decoding = whisper.decode(window, None, 0)
        rows = []
        for attempt in attempts:
            rows.append(row := next(decoding))
            for item, logprob in attempt:
                for token in vocabulary.encode(item) if isinstance(item, str) else [vocabulary.timestamp(item)]:
                    if not row.finished and (row.timestamps or isinstance(item, str)):
                        row.commit(Choice(token, logprob), False)
            if not row.finished:
                row.commit(Choice(vocabulary.end_of_text, logprob), False)
        with pytest.raises(StopIteration) as end:
            next(decoding)
        window.finish(end.value.value)
        window.result.attempts = rows
        return window.result

    return run


def text_of(window):
    return "".join(segment.text for segment in sorted(window.all_segments(), key=lambda segment: segment.start))


def test_sure_text_takes_one_attempt_and_no_child(decode):
    window = new_window(sound(0, 0))
    assert decode(window, said(CLEAR, 0, 4) + said(OTHER, 4, 8)).children == []
    assert text_of(window) == CLEAR + OTHER


@pytest.mark.parametrize(
    ("decibels_down", "logprob", "is_kept"), [(0, -0.7, True), (35, -0.7, False), (35, -0.1, True), (50, -0.2, False)]
)
def test_the_fainter_the_sound_the_surer_its_text_has_to_be(decode, decibels_down, logprob, is_kept):
    window = new_window(sound(0, decibels_down), fallback=False)
    result = decode(window, said(CLEAR, 0, 4) + said(OTHER, 4, 8, logprob))
    assert text_of(window) == CLEAR + OTHER * is_kept
    assert [part.surely_has_speech for part in result.left_out] == [True] * (not is_kept)


@pytest.mark.parametrize(("text", "logprob", "is_kept"), [(" All right.", -0.7, True), (OTHER, -0.7, False)])
def test_a_moment_of_sound_holds_a_word_and_not_a_sentence(decode, text, logprob, is_kept):
    window = new_window(sound(0), fallback=False)
    decode(window, said(CLEAR, 0, 3.6) + said(text, 3.6, 4, logprob))
    assert text_of(window) == CLEAR + text * is_kept


def test_text_after_the_end_of_the_speech_is_left_out_however_probable(decode):
    window = new_window(sound(0, None), fallback=False)
    decode(window, said(CLEAR, 0, 4) + said(" Thanks for watching!", 8, 10))
    assert text_of(window) == CLEAR


@pytest.mark.parametrize(("second", "expected"), [(said(OTHER, 0, 4), OTHER), (said(OTHER, 0, 4, -0.9), CLEAR)])
def test_unsure_text_is_decoded_again_with_beams_and_the_better_is_kept(decode, second, expected):
    window = new_window(sound(0))
    first, again = decode(window, said(CLEAR, 0, 4, -0.5), second).attempts
    assert (first.n_beams, again.n_beams, again.timestamps) == (0, 3, False)
    assert len(again.tokens[: again.prompt_length]) + 3 * (again.max_length - again.prompt_length) < 448
    assert text_of(window) == expected


def test_a_probable_attempt_that_skips_most_of_the_speech_does_not_win(decode):
    window = new_window(sound(0, 0))
    decode(window, said(CLEAR, 0, 4, -0.5) + said(OTHER, 4, 8, -0.5), said(" Yes.", 0, 8, 0.0))
    assert text_of(window) == CLEAR + OTHER


def test_fallback_stops_at_the_first_attempt_that_passes_and_keeps_it(decode):
    attempts = [said(CLEAR, 0, 4, logprob) for logprob in (-1.5, -1.5, -1.2, -0.1)]
    assert decode(new_window(sound(0)), *attempts).kept.temperature == 0.4


def test_the_best_of_attempts_that_all_fail_is_left_out(decode):
    result = decode(new_window(sound(0)), *[said(CLEAR, 0, 4, -1.26)] * 7)
    assert (result.segments, result.children) == ([], [])


def test_a_loop_is_stopped_early_and_its_window_is_heard_in_parts(decode):
    loop = said(" I hope so." * 7, 0, 8)
    result = decode(new_window(sound(0, 0)), loop, loop)
    assert [len(row.generated) for row in result.attempts] == [17, 16]
    assert (len(result.segments), len(result.children)) == (0, 2)


@pytest.mark.parametrize(("purpose", "n_segments"), [(Purpose.TRANSCRIPT, 0), (Purpose.SINGLE_PASS, 1)])
def test_improbable_text_in_probable_silence_is_dropped_except_in_a_single_pass(decode, purpose, n_segments):
    window = new_window(sound(0), no_speech_prob=0.9, purpose=purpose, fallback=False)
    assert len(decode(window, said(CLEAR, 0, 4, -1.5)).segments) == n_segments


def settle(window):
    for choose in window.result.after_children:
        choose()


def test_skipped_speech_is_heard_in_a_child(decode):
    window = new_window(sound(0, None, 0))
    (child,) = decode(window, said(CLEAR, 0, 4)).children
    assert child.audio.start_seconds == pytest.approx(7.8, abs=0.05)
    decode(child, said(OTHER, 0.2, 4.2))
    settle(window)
    assert text_of(window) == CLEAR + OTHER


@pytest.mark.parametrize(("first_word", "is_kept"), [(" time", True), (" door", False)])
def test_a_child_is_not_charged_for_the_word_that_it_repeats_from_its_parent(decode, first_word, is_kept):
    window = new_window(Excerpt(0, sound(0, 0).samples[: 140 * 512], None), fallback=False)
    (child,) = decode(window, [*said(CLEAR, 0, 4), (4, -0.05)]).children
    decode(child, [(0, -0.05), (first_word, -4), (" is up.", -0.05), (1.0, -0.05)])
    settle(window)
    assert text_of(window).endswith(" is up.") == is_kept


SKIPPING = said(" Hello there, Ida.", 0, 1.5) + said(" Goodbye for now.", 2.7, 4)


@pytest.mark.parametrize(("unprompted", "is_taken"), [(SKIPPING, False), (said(OTHER, 0, 4), True)])
def test_a_prompt_is_given_up_for_more_of_the_speech_and_not_for_probability(decode, whisper, unprompted, is_taken):
    window = new_window(sound(0), context=whisper.vocabulary.encode(" Ada."), fallback=False)
    decode(window, said(" Hello there, Ada.", 0, 1.5, -0.6) + said(" Goodbye for now.", 2.7, 4, -0.6), unprompted)
    assert ("Ada" not in text_of(window)) == is_taken


@pytest.mark.parametrize(("heard_again", "expected"), [(CLEAR, CLEAR * 2), (" This.", CLEAR)])
def test_a_segment_gives_way_to_its_takes_only_if_they_are_judged_better(decode, heard_again, expected):
    window = new_window(sound(0, 0, None, 0, 0))
    takes = decode(window, said(CLEAR, 0, 20)).children
    assert len(takes) == 2
    for take in takes:
        decode(take, said(heard_again, 0, 10))
    settle(window)
    assert text_of(window) == expected


def test_text_without_punctuation_is_decoded_again_after_some_that_has_it(decode, whisper):
    bare = "".join(f" {word}" for word in (CLEAR + OTHER).lower().replace(",", "").replace(".", "").split())
    longer = bare + " and then we went on to talk about what the new one should look like from all of its sides"
    marked = longer.replace(" and", ", and") + "."
    window = new_window(sound(0, 0, 0))
    _, again = decode(window, said(longer, 0, 12), said(marked, 0, 12)).attempts
    primer = whisper.detokenize(again.tokens[: again.prompt_length])
    assert primer.startswith(" Sides, ") and primer.endswith(".")
    assert text_of(window) == marked
