"""Speech that is short, starts at once, is whispered, or holds symbols."""

import numpy as np
import pytest

from tests.audio.test_stream import windows
from tests.support.sounds import chime, click, music, room_tone, whispered
from tests.support.speech import RATE, corpus, edge_case, errors, read, sample, silence, words
from whisper_spec.audio.speech import is_voiced
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.batch import Batch
from whisper_spec.pipeline.live_source import LiveSource

pytestmark = pytest.mark.filterwarnings("ignore:.*gave no text")
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def in_quiet(sound):
    return np.concatenate([room_tone(1), sound, room_tone(1.5)])


def feed(session, samples):
    step = RATE // 10
    return [update for start in range(0, len(samples), step) for update in session.feed(samples[start : start + step])]


def heard_live(transcriber, samples, **options):
    session = transcriber.live(partials=False, **options)
    return feed(session, samples) + session.finish(), session.warnings


def timed_words(transcript):
    return [word for segment in transcript.segments for word in segment.words]


def trimmed(samples):
    loud = np.flatnonzero(np.abs(samples) > 0.02 * np.abs(samples).max())
    return samples[loud[0] : loud[-1]]


@pytest.mark.slow
def test_nine_short_words_in_ten_give_text_or_a_warning(base):
    speech = sample("lighthouse.mp3")
    spoken = timed_words(base.transcribe(speech, word_timestamps=True))
    short = [word for word in spoken if 0.14 <= word.end - word.start <= 0.22][:20]
    clips = [in_quiet(speech[round(word.start * RATE) : round(word.end * RATE)]) for word in short]
    assert len(clips) == 20
    assert sum(any(heard_live(base, clip, language="en")) for clip in clips) >= 18


def test_a_word_of_which_the_live_vad_flags_one_frame_gives_text_or_a_warning(base, monkeypatch):
    word = in_quiet(sample("hello.wav")[RATE // 2 :][: RATE // 6])

    def at_its_peak(_, heard, n_new):
        return np.where(np.abs(heard[-n_new:]).max(axis=1) == np.abs(word).max(), 0.75, 0).astype(np.float32)

    monkeypatch.setattr("whisper_spec.audio.speech._Silero.probabilities", at_its_peak)
    updates, warnings = heard_live(base, word, language="en")
    assert any(update.text for update in updates) or warnings


def test_a_real_short_word_is_not_lost(base):
    samples = read(edge_case("short-word.flac"))[0]
    transcript = base.transcribe(samples)
    assert transcript.text or transcript.warnings
    assert any(heard_live(base, samples))


@pytest.mark.parametrize("sound", [click(), chime(), music(8)], ids=["click", "chime", "music"])
def test_a_sound_that_is_no_word_gives_no_text(base, sound):
    assert base.transcribe(in_quiet(sound), language="en").text == ""
    assert heard_live(base, in_quiet(sound), language="en")[0] == []


def test_only_a_word_that_starts_softly_at_the_first_sample_gets_a_lead():
    yes = trimmed(sample("yes.wav"))
    loudest = int(np.abs(yes).argmax())
    assert windows(yes)[0].lead_seconds > 0
    assert windows(np.concatenate([yes[loudest:], yes]))[0].lead_seconds == 0
    assert windows(in_quiet(yes))[0].lead_seconds == 0
    assert windows(yes, vad=False)[0].lead_seconds == 0


def test_times_after_a_lead_are_on_the_files_clock(base):
    speech = trimmed(sample("hello.wav"))
    assert windows(speech)[0].lead_seconds > 0
    at_once, later = (timed_words(base.transcribe(each, word_timestamps=True)) for each in (speech, in_quiet(speech)))
    differences = [own.end + 1 - other.end for own, other in zip(at_once, later, strict=True)]
    assert at_once[0].start >= 0 and abs(np.median(differences)) < 0.05


@pytest.mark.slow
def test_trimmed_digits_are_heard_as_well_as_padded_ones(base):
    rows = corpus("digits")
    clips = [read(row["audio"])[0] for row in rows]

    def n_right(audios):
        texts = (words(transcript.text) for transcript in base.transcribe_many(audios, language="en"))
        answers = ([[row["text"]], [str(DIGITS.index(row["text"]))]] for row in rows)
        return sum(text in right for text, right in zip(texts, answers, strict=True))

    assert n_right(clips) >= 0.95 * n_right([np.concatenate([room_tone(0.5), clip, room_tone(0.5)]) for clip in clips])


def test_a_voice_has_a_pitch_and_a_whisper_has_none():
    speech = sample("weather.flac")[: 200 * 512]
    assert is_voiced(speech.reshape(-1, 512)).mean() > 0.3
    assert is_voiced(whispered(speech).reshape(-1, 512)).mean() < 0.03


@pytest.mark.slow
def test_whispering_loses_no_more_words_to_the_vad_than_without_it(base):
    rows = corpus("whispered")
    reference = " ".join(row["text"] for row in rows)

    def wer_of(text_of):
        return errors(reference, " ".join(text_of(read(row["audio"])[0]) for row in rows)).wer

    def live_text(samples):
        return "".join(update.text for update in heard_live(base, samples, language="en")[0])

    without_vad = wer_of(lambda samples: base.transcribe(samples, language="en", vad=False).text)
    assert wer_of(lambda samples: base.transcribe(samples, language="en").text) <= without_vad + 0.02
    assert wer_of(live_text) <= without_vad + 0.02


@pytest.fixture
def steady_client(monkeypatch):
    """However long this machine takes over a window, the client does not count as having stopped."""
    monkeypatch.setattr(LiveSource, "idle_seconds", 0.0)


def test_a_short_opening_takes_the_language_of_what_follows(base, steady_client):
    updates, _ = heard_live(base, read(edge_case("short-german-opening.flac"))[0])
    assert [update.language for update in updates] == ["de", "de"]


@pytest.fixture
def doubtful(tiny, steady_client):
    """A session that has heard one short word, and the pause that ends it."""
    session = tiny.live(partials=False)
    assert feed(session, np.concatenate([trimmed(sample("yes.wav")), silence(1)])) == []
    return session


def test_a_doubtful_opening_waits_two_seconds_for_more_speech(doubtful):
    assert feed(doubtful, silence(1.2)) == []
    assert [update.final for update in feed(doubtful, silence(0.6))] == [True]


def test_a_doubtful_opening_does_not_wait_for_the_end_of_the_next_utterance(doubtful):
    (update,) = feed(doubtful, sample("hello.wav")[: 3 * RATE])
    assert update.final and words(update.text) == ["yes"]


def test_a_doubtful_opening_does_not_wait_for_a_vote_once_the_language_is_given(doubtful, tiny):
    doubtful._recording.source.change(tiny._engine.prepare(DecodeOptions(language="en", padding="table").for_live()))
    updates = feed(doubtful, np.concatenate([trimmed(sample("yes.wav")), silence(4)]))
    assert [update.final for update in updates] == [True, True]


def test_the_speech_after_a_doubtful_opening_votes_once_where_windows_are_encoded_together(doubtful, monkeypatch):
    monkeypatch.setattr(Batch, "encodes_together", 4)
    assert feed(doubtful, sample("hello.wav")[: 3 * RATE])
    assert doubtful._recording.vote._n_cast == 2


def test_a_doubtful_opening_does_not_wait_for_a_client_that_has_stopped_sending(doubtful, monkeypatch):
    monkeypatch.setattr(LiveSource, "idle_seconds", 2.0)
    assert [update.final for update in doubtful.feed(silence(0))] == [True]


@pytest.mark.parametrize(
    ("name", "text", "symbol", "start", "end"),
    [
        ("percent-at-the-end.flac", "Last year the figure was 25%.", "25%", 2.11, 3.64),
        ("spoken-symbol.flac", "The last line of the report says = before the next page begins.", "=", 2.75, 3.3),
    ],
)
def test_a_spoken_symbol_takes_time(base, name, text, symbol, start, end):
    (word,) = [word for word in timed_words(base.align(edge_case(name), text)) if symbol in word.word]
    assert (word.start, word.end) == pytest.approx((start, end), abs=0.3)


@pytest.fixture(scope="module")
def transcript(tiny):
    return tiny.transcribe(sample("hello.wav"), word_timestamps=True)


@pytest.mark.parametrize("symbol", ["%", "$", "+", "&", "=", "€"])
def test_a_symbol_in_a_script_is_timed_like_the_word_that_was_heard(tiny, transcript, symbol):
    (heard, *_) = [word for word in timed_words(transcript) if word.word == " model"]
    aligned = tiny.align(sample("hello.wav"), transcript.text.replace(" model", f" {symbol}", 1))
    (word,) = [word for word in timed_words(aligned) if word.word == f" {symbol}"]
    assert (word.start, word.end) == (heard.start, heard.end)


def test_a_symbol_that_the_model_writes_is_a_word_of_its_own(whisper):
    from whisper_spec.families.words import split_words

    pieces = split_words(whisper.tokenize(" a = b & $5 + 25%."), whisper.vocabulary.decode)
    assert [piece.text for piece in pieces] == [" a", " =", " b", " &", " $5", " +", " 25%."]
