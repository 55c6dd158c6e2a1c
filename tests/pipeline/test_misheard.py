"""Conversation, dictation and other languages, on which text has been invented or mangled."""

import re
from functools import cache

import numpy as np
import pytest

from tests.support.speech import assert_times_in_order, corpus, read, sample, silence
from whisper_spec.evaluation.scoring import Scorer
from whisper_spec.options import SubtitleOptions
from whisper_spec.transcript.cues import make_cues

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*gave no text")]

SCORER = Scorer(by_digit=True)


def row_of(name, folder="misheard"):
    (row,) = (row for row in corpus(folder) if row["audio"].stem == name)
    return row


def test_dictated_digits_are_written_each_once(small):
    row = row_of("dictated-digits-1")
    assert SCORER(row["text"], small.transcribe(row["audio"]).text, "en").errors == 0


@pytest.mark.parametrize("name", ["dictated-digits-2", "dictated-digits-3"])
def test_digits_that_the_model_cannot_hear_get_no_other_word(small, name):
    """It takes this speaker's "three" for "two", or for nothing."""
    row = row_of(name)
    score = SCORER(row["text"], small.transcribe(row["audio"]).text, "en")
    heard = " ".join(found for _, _, found in score.alignment).split()
    assert score.insertions == 0 and len(heard) >= 8 and all(map(str.isdigit, heard))


@pytest.mark.parametrize("name", ["8-b-0", "6-c-1", "7-c-0", "4-c-0"])
def test_a_word_alone_is_kept_though_the_model_is_unsure_of_it(small, name):
    row = row_of(name, "digits")
    assert SCORER(row["text"], small.transcribe(row["audio"], language="en").text, "en").errors == 0


def test_a_skipped_utterance_inside_a_sparse_segment_is_written_once(small):
    text = small.transcribe(row_of("english-intro-german-talk", "awkward")["audio"], language="de").text
    assert text.count("Vermächtnis") == text.count("Schatzkarte") == 1


def test_a_call_gets_no_invented_run_of_words_and_the_draft_changes_nothing(base, small):
    row = row_of("call-4", "calls")
    score = SCORER(row["text"], small.transcribe(row["audio"]).text, "en")
    assert score.inserted_in_runs == score.dropped_in_runs == 0

    drafted, plain = (base.transcribe(row["audio"], speculate=when) for when in ("always", "never"))
    assert drafted.stats.accepted > 0 and drafted.segments == plain.segments


def test_faint_talk_in_the_background_adds_no_run_of_words(small):
    row = row_of("call-5", "calls")
    call = read(row["audio"])[0]
    background = np.resize(read(row_of("meeting-1", "meetings")["audio"])[0], len(call))
    mixed = call + background * call.std() / background.std() * 10 ** (-40 / 20)
    assert SCORER(row["text"], small.transcribe(mixed, language="en").text, "en").inserted_in_runs == 0


@pytest.fixture(scope="module")
def meeting(small):
    """Its transcript with a given prompt."""
    audio = row_of("meeting-long", "meetings")["audio"]
    return cache(lambda prompt: small.transcribe(audio, initial_prompt=prompt, word_timestamps=True))


@pytest.mark.parametrize("prompt", [None, "Telewest, Sky, PowerPoint"])
def test_a_meeting_keeps_its_sentences_and_its_punctuation_to_the_end(meeting, prompt):
    transcript = meeting(prompt)
    assert all(phrase in transcript.text for phrase in ("cost implications", "half an hour", "company website"))
    assert max(len(clause.split()) for clause in re.split("[,.?!]", transcript.text)) <= 35
    assert all(segment.end > segment.start for segment in transcript.segments)
    assert_times_in_order(transcript)


def test_british_accents_are_not_followed_into_welsh(meeting):
    assert {segment.language for segment in meeting(None).segments} == {"en"}


def test_closing_music_gets_no_text(small):
    segments = small.transcribe(row_of("closing-music")["audio"]).segments
    assert 18 < segments[-1].end <= 21.8 and "字幕" not in segments[-1].text


def test_russian_after_english_is_written_in_russian(small):
    segments = small.transcribe(row_of("english-then-russian")["audio"]).segments
    for segment in segments:
        is_russian = segment.start > 32.8
        assert (segment.language == "ru") == bool(re.search("[а-я]", segment.text)) == is_russian
    assert segments[-1].end > 66


@pytest.mark.parametrize(("tag", "characters"), [("zh-CN", "gb2312"), ("zh-Hant", "big5")])
def test_chinese_has_its_script_its_marks_and_no_character_before_its_pause(small, tag, characters):
    transcript = small.transcribe(row_of("chinese-sentences")["audio"], language=tag, word_timestamps=True)
    assert transcript.text.encode(characters, "ignore").decode(characters) == transcript.text
    assert len(re.findall("[，。、,]", transcript.text)) >= 6
    cues = make_cues(transcript.segments, SubtitleOptions())
    openings = [cue.lines[0][0] for cue in cues]
    for seconds in (9.0, 11.7, 17.9, 21.8, 31.6, 37.4):
        segment = next(segment for segment in transcript.segments if segment.end > seconds + 0.5)
        assert segment.start >= seconds
        assert any(word.start_ms == round(segment.start * 1000) for word in openings)


def test_the_chinese_primer_leaves_a_small_model_its_timestamps(base):
    rows = [row for row in corpus("commonvoice") if row["language"] == "zh"][:8]
    transcripts = list(base.transcribe_many([row["audio"] for row in rows], language="zh"))
    assert not [warning for each in transcripts for warning in each.warnings if "timestamps" in warning]
    assert sum(each.text.endswith("。") for each in transcripts) >= 5


def test_a_change_of_language_is_followed_without_the_vad_too(base):
    audio = np.concatenate([sample("weather.flac"), silence(1), sample("german.flac"), sample("german.flac")])
    segments = base.transcribe(audio, vad=False).segments
    assert (segments[0].language, segments[-1].language) == ("en", "de")


def test_one_word_at_one_moment_still_makes_a_segment_that_lasts(tiny, monkeypatch):
    monkeypatch.setattr("whisper_spec.families.whisper.alignment._within_one_stretch", lambda *_: (0.3, 0.3))
    (segment,) = tiny.transcribe(sample("yes.wav"), language="en", word_timestamps=True).segments
    assert segment.end - segment.start >= 0.039
