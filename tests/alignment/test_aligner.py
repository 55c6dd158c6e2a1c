"""The matcher, on transcripts that are made up, so that every word's true time is known."""

import random
import re
import string
from itertools import pairwise

import pytest

from whisper_spec.alignment import matching
from whisper_spec.alignment.aligner import align_text
from whisper_spec.transcript import Segment, Stats, Transcript, Word

FIRST = "The lighthouse stood at the end of a narrow road."
SECOND = "Every evening the keeper climbed the stairs and lit the lamp."
THIRD = "The storms were so strong that the whole tower seemed to shake."
FOREIGN = "The committee will meet on Tuesday to discuss the budget of the new school."


def heard(*sentences):
    """A word takes 0.3 s, and a second passes after each sentence. A list is a sentence's words."""
    segments, now = [], 1.0
    for sentence in sentences:
        words = []
        for text in [f" {word}" for word in sentence.split()] if isinstance(sentence, str) else sentence:
            words.append(Word(text, round(now, 3), round(now + 0.3, 3), 0.9))
            now += 0.3
        text = "".join(word.word for word in words)
        segments.append(Segment(len(segments), 0, words[0].start, words[-1].end, text, [1], 0, -0.1, 1, 0, words, "en"))
        now += 1
    return Transcript("en", now, segments, Stats("tiny", "cpu", "int8"))


def words_of(transcript):
    return [word for segment in transcript.segments for word in segment.words]


def spans(words):
    return [(word.start, word.end) for word in words]


def aligned(text, transcript):
    """Checks what holds for every result."""
    result = align_text(text, transcript).transcript
    words = words_of(result)
    assert "".join(result.text.split()) == "".join(text.split())
    times = [0, *(time for span in spans(words) for time in span), transcript.duration]
    assert times == sorted(times)
    assert all(word.start == word.end for word in words if not word.probability)
    assert [segment.id for segment in result.segments] == list(range(len(result.segments)))
    return result


def test_the_words_are_the_scripts_and_the_times_the_transcripts():
    transcript = heard(FIRST, SECOND)
    text = "THE Líghthouse\tstood, at the END of a “narrow” road!\n\n" + SECOND
    result = aligned(text, transcript)
    assert [word.word for word in words_of(result)] == [f" {word}" for word in text.split()]
    assert spans(words_of(result)) == spans(words_of(transcript))
    assert spans(result.segments) == spans(transcript.segments) and not result.warnings


def test_a_script_without_punctuation_is_divided_as_the_transcript_was():
    transcript = heard(FIRST, SECOND, THIRD)
    assert spans(aligned(transcript.text.upper().replace(".", ""), transcript).segments) == spans(transcript.segments)


@pytest.mark.parametrize("cut", range(3))
def test_speech_that_the_script_lacks_is_reported_and_moves_nothing(cut):
    transcript = heard(FIRST, THIRD, SECOND)  # two begin with the same word
    kept = [segment for segment in transcript.segments if segment.id != cut]
    result = aligned("".join(segment.text for segment in kept).upper().replace(".", ""), transcript)
    assert spans(words_of(result)) == spans(word for segment in kept for word in segment.words)
    (warning,) = result.warnings
    missing = transcript.segments[cut]
    assert (
        "not in the text" in warning and f"({missing.start:.1f} s)" in warning and f"({missing.end:.1f} s)" in warning
    )


@pytest.mark.parametrize("passage", [FOREIGN, "Thank you."])
def test_text_that_is_not_spoken_is_reported_and_takes_no_time(passage):
    transcript = heard(FIRST, THIRD)
    result = aligned(f"{FIRST} {passage} {THIRD}", transcript)
    assert [segment.text.strip() for segment in result.segments] == [FIRST, passage, THIRD]
    assert not any(word.probability for word in result.segments[1].words)
    assert spans(word for word in words_of(result) if word.probability) == spans(words_of(transcript))
    assert result.warnings == [f'Text at 0:00:04.0 (4.0 s) was not heard, and takes no time: "{passage}"']


def test_a_passage_in_place_of_another_gives_both_warnings():
    result = aligned(f"{FIRST} {FOREIGN} {THIRD}", heard(FIRST, SECOND, THIRD))
    assert [bool(segment.words[0].probability) for segment in result.segments] == [True, False, True]
    assert [warning.split()[0] for warning in result.warnings] == ["Text", "Speech"]


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("1845", "eighteen forty five"),
        ("eighteen forty five", "1845"),
        ("Siobhan", "shove on"),
        ("for ever", "forever"),
    ],
)
def test_words_that_were_heard_otherwise_share_that_time(written, said):
    transcript = heard(f"It was {said} when the keeper left.")
    result = aligned(f"It was {written} when the keeper left.", transcript)
    words, true_words = words_of(result)[2:-4], words_of(transcript)[2:-4]
    assert (words[0].start, words[-1].end) == (true_words[0].start, true_words[-1].end)
    assert all(word.start < word.end and word.probability for word in words) and not result.warnings


def test_a_sentence_that_is_mostly_numbers_is_not_taken_for_another():
    transcript = heard(FIRST, "1838, a company of 240.", THIRD)
    result = aligned(f"{FIRST} Eighteen thirty eight, a company of two hundred and forty. {THIRD}", transcript)
    assert spans(result.segments) == spans(transcript.segments) and not result.warnings


def test_a_misheard_word_beside_a_missing_passage_stays_with_its_sentence():
    transcript = heard(FIRST, FOREIGN, "Shivon climbed the stairs and lit the lamp.")
    result = aligned(f"{FIRST} Maeve climbed the stairs and lit the lamp.", transcript)
    assert spans(result.segments) == spans(transcript.segments[::2]) and len(result.warnings) == 1


@pytest.mark.parametrize("dropped", ["Every evening ", "the keeper ", " the lamp"])
def test_dropped_words_are_fitted_into_their_sentence(dropped):
    transcript = heard(FIRST, SECOND.replace(dropped, ""), THIRD)
    result = aligned(f"{FIRST} {SECOND} {THIRD}", transcript)
    assert all(word.start < word.end and word.probability for word in words_of(result)) and not result.warnings
    assert spans(result.segments)[::2] == spans(transcript.segments)[::2]
    assert result.segments[1].start < transcript.segments[1].start + 0.01
    assert result.segments[1].end > transcript.segments[1].end - 0.01


def test_of_two_takes_the_last_is_matched_whole():
    transcript = heard(FIRST, SECOND, SECOND, THIRD)
    result = aligned(f"{FIRST} {SECOND} {THIRD}", transcript)
    assert spans(result.segments) == [spans(transcript.segments)[index] for index in (0, 2, 3)]


def test_a_sentence_that_is_repeated_for_minutes_keeps_its_count():
    transcript = heard(*[SECOND.replace("keeper", "reaper")] * 80)
    result = aligned(f"{SECOND} " * 80, transcript)
    assert spans(result.segments) == spans(transcript.segments) and not result.warnings


@pytest.mark.parametrize("transcript", [heard(FIRST, SECOND, THIRD), heard()], ids=["other speech", "silence"])
@pytest.mark.parametrize("text", [FOREIGN, "— ..."])
def test_a_script_of_something_else_is_all_unspoken(text, transcript):
    result = aligned(text, transcript)
    assert not any(word.probability for word in words_of(result))
    assert len(result.warnings) == 2 + bool(transcript.segments) and "does not match" in result.warnings[0]


def test_punctuation_alone_is_a_word_of_its_sentence_with_no_length():
    text = "— Il part ? « Oui , demain matin. » Bien"
    result = aligned(text, heard("Il part?", "Oui, demain matin.", "Bien"))
    assert [segment.text for segment in result.segments] == [" — Il part ?", " « Oui , demain matin. »", " Bien"]
    assert [word.start < word.end for word in words_of(result)] == [word[0].isalpha() for word in text.split()]
    assert all(word.probability for word in words_of(result)) and not result.warnings


def test_text_without_spaces_is_timed_by_the_character():
    transcript = heard(["今日", "は", "いい", "天気", "です。"], ["ねこ", "が", "3", "匹", "います。"])
    result = aligned("「今日は良い\n天気です。」ネコが三匹います。", transcript)
    assert [word.word for word in result.segments[0].words] == ["「今", *"日は良い天気で", "す。」"]
    assert spans(result.segments) == spans(transcript.segments) and not result.warnings
    assert all(word.start < word.end for word in words_of(result))


def random_sentences(rng, n_sentences):
    """With words as unevenly common as a language's."""
    vocabulary = ["".join(rng.choices(string.ascii_lowercase, k=2 + min(rank // 8, 4))) for rank in range(500)]
    weights = [1 / rank for rank in range(1, 501)]
    return [rng.choices(vocabulary, weights, k=rng.randint(12, 24)) for _ in range(n_sentences)]


@pytest.mark.parametrize("seed", range(10))
def test_errors_and_passages_at_random_leave_the_other_words_in_their_sentences(seed):
    rng = random.Random(seed)
    *sentences, foreign = random_sentences(rng, 61)
    spoken = []
    for sentence in sentences:
        misheard = [word if rng.random() > 0.08 else rng.choice(foreign) for word in sentence if rng.random() > 0.02]
        spoken.append(" ".join(misheard) + ".")
    transcript = heard(*spoken)
    script = list(zip(sentences, transcript.segments, strict=True))
    del script[rng.randrange(30)]
    script.insert(rng.randrange(32, 60), (foreign, None))

    result = aligned(" ".join(" ".join(sentence) + "." for sentence, _ in script), transcript)
    homes = [home for sentence, home in script for _ in sentence]
    is_right = [
        word.probability and home.start - 0.5 <= word.start and word.end <= home.end + 0.5
        for word, home in zip(words_of(result), homes, strict=True)
        if home
    ]
    assert sum(map(bool, is_right)) >= 0.995 * len(is_right)
    assert not any(word.probability for word, home in zip(words_of(result), homes, strict=True) if not home)
    assert [warning.split()[0] for warning in result.warnings] == ["Speech", "Text"]


def test_any_two_texts_give_every_word_in_order():
    rng = random.Random(0)
    pool = ["a", "the", "then", "The.", "1845", "lighthouse", "light", "house,", "—", "«", "ß", "東京", "İ", "½", "no!"]
    for _ in range(300):
        text, *sentences = [" ".join(rng.choices(pool, k=rng.randint(1, 12))) for _ in range(rng.randint(1, 4))]
        aligned(text, heard(*sentences))


def test_the_work_grows_with_the_length_and_not_its_square(monkeypatch):
    cells, best_matches = [], matching.best_matches

    def counted(script, spoken):
        cells.append(len(script) * len(spoken))
        return best_matches(script, spoken)

    monkeypatch.setattr(matching, "best_matches", counted)
    transcript = heard(*(" ".join(sentence) + "." for sentence in random_sentences(random.Random(0), 600)))
    result = aligned(transcript.text, transcript)
    assert spans(words_of(result)) == spans(words_of(transcript))
    assert sum(cells) < 400 * len(transcript.text)


def test_a_chapter_is_heard_to_its_edges_in_a_book_of_98000_words():
    sentences = [" ".join(sentence) + "." for sentence in random_sentences(random.Random(0), 5500)]
    transcript = heard(*sentences[2700:2708])
    words = words_of(aligned(" ".join(sentences), transcript))
    assert len(words) > 98_000
    assert [word for word in words if word.probability] == words_of(transcript)


def cues_of(transcript, output_format="srt"):
    """Each one's start and end, in seconds, and its text."""
    clock = r"(\d\d):(\d\d):(\d\d[,.]\d+)"
    cues = []
    for *parts, text in re.findall(rf"{clock} --> {clock}\n(.*?)\n\n", transcript.render(output_format), re.DOTALL):
        numbers = [float(part.replace(",", ".")) for part in parts]
        start, end = (3600 * hours + 60 * minutes + seconds for hours, minutes, seconds in (numbers[:3], numbers[3:]))
        cues.append((start, end, " ".join(text.split())))
    return cues


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("place", range(3))
def test_text_that_was_not_heard_is_in_every_output(place):
    sentences = [FIRST, SECOND]
    sentences.insert(place, FOREIGN)
    result = aligned(" ".join(sentences), heard(FIRST, SECOND))
    for output_format in ("srt", "vtt"):
        assert [text for _, _, text in cues_of(result, output_format)] == sentences
    for output_format in ("txt", "tsv", "json", "md"):
        assert all(sentence in result.render(output_format) for sentence in sentences)


def test_a_sentence_that_the_model_missed_is_shown_in_its_pause():
    whole = heard(FIRST, SECOND, THIRD)
    first, second, third = whole.segments
    cues = cues_of(aligned(whole.text, whole.with_segments([first, third])))
    assert [start for start, _, _ in cues] == [first.start, first.end, third.start]
    assert cues[1][2] == SECOND and cues[1][1] >= second.end


@pytest.mark.parametrize("speaker", [None, "Ann"])
@pytest.mark.parametrize("place", range(3))
def test_a_long_passage_that_was_not_heard_leaves_the_other_cues_their_times(place, speaker):
    transcript = heard(FIRST, SECOND)
    sentences = [FIRST, SECOND]
    sentences.insert(place, " ".join([FOREIGN] * 100))
    text = " ".join(sentences)
    cues = cues_of(align_text(text, transcript, [speaker] * len(text)).transcript)
    assert " ".join(text.removeprefix("Ann: ") for _, _, text in cues) == text
    assert all(start < end <= following for (start, end, _), (following, _, _) in pairwise(cues))
    for segment in transcript.segments:
        (start,) = [start for start, _, text in cues if segment.text[1:15] in text]
        assert start == pytest.approx(segment.start, abs=0.25)


def test_a_change_of_speaker_ends_a_segment():
    result = align_text("Well I\nno wait", heard("Well I no wait"), ["Ann"] * 5 + ["Bob"] * 6).transcript
    assert result.render("txt") == "Ann: Well I\nBob: no wait\n"
