import random

import jiwer
import pytest

from whisper_spec.evaluation.scoring import Scorer, accuracy, bootstrap_interval


@pytest.mark.parametrize(
    ("reference", "hypothesis", "language", "counts"),
    [
        ("the cat sat on the mat", "the cat sat on the mat", "en", (6, 0, 0, 0)),
        ("the cat sat on the mat", "the dog sat on mat all day", "de", (6, 1, 1, 2)),
        ("red green blue", "", "en", (3, 0, 3, 0)),
        ("", "thank you", "en", (0, 0, 0, 2)),
        ("", "", "en", (0, 0, 0, 0)),
        ("MISTER HALE WON'T PAY TWENTY FIVE DOLLARS", "Mr. Hale won’t pay $25.", "en", (6, 0, 0, 0)),
        ("Schöne Grüße, Tür", "schöne grüße tur", "de", (3, 1, 0, 0)),
        ("「今日は晴れ。」", "今日 は 雨", "ja", (5, 1, 1, 0)),
        ("किताब मेरी है", "कताब मेरी है।", "hi", (3, 1, 0, 0)),
    ],
)
def test_errors_are_those_found_by_counting(reference, hypothesis, language, counts):
    score = Scorer()(reference, hypothesis, language)
    assert (score.length, score.errors) == (counts[0], sum(counts[1:]))
    assert score.deletions - score.insertions == counts[2] - counts[3]


@pytest.mark.parametrize(
    ("reference", "hypothesis", "inserted", "dropped"),
    [
        ("we met at noon", "we met thank you so much at noon", 4, 0),
        ("we met at noon", "we met thank you all at noon", 0, 0),
        ("so we met there at noon today", "so today", 0, 5),
        ("the code is seven zero", "the code is 7023456", 5, 0),
    ],
)
def test_runs_are_of_four_words_or_digits(reference, hypothesis, inserted, dropped):
    figures = accuracy([Scorer()(reference, hypothesis, "en")])
    assert (figures["inserted_in_runs"], figures["dropped_in_runs"]) == (inserted, dropped)


def test_no_normalizer_counts_case_and_punctuation():
    assert Scorer("none")("Yes, it is", "yes it is", "en").substitutions == 1


def test_the_corpus_rate_weighs_files_by_their_length():
    score = Scorer("basic")
    scores = [
        score("a", "b", "en"),
        score("a b c d e f", "a b c d e f", "en"),
        score("", "x", "en"),
        score("山と川", "山川", "ja"),
    ]
    found = accuracy(scores)
    assert (found["wer"], found["cer"]) == (3 / 10, 1 / 3)
    assert (found["substitutions"], found["deletions"], found["insertions"]) == (1, 1, 1)
    assert accuracy([])["wer"] is None


def test_the_interval_is_the_binomials():
    assert bootstrap_interval([0, 1] * 200, [1] * 400) == pytest.approx([0.451, 0.549], abs=0.008)


@pytest.mark.parametrize("normalizer", ["english", "basic", "none"])
@pytest.mark.parametrize("language", ["de", "ja"])
@pytest.mark.parametrize("mark", "\u00ad\u200b\u200e\u200f\u061c\u202b\u2067\u2060\ufeff")
def test_invisible_marks_are_not_errors(normalizer, language, mark):
    assert Scorer(normalizer)(f"{mark} light{mark}house lamp{mark}", f"lighthouse la{mark}mp", language).errors == 0


@pytest.mark.parametrize("fault", ["none", "skipped", "invented", "unrelated"])
def test_a_long_text_is_aligned_in_pieces_with_the_errors_of_the_whole(monkeypatch, fault):
    rng, letters = random.Random(0), [chr(0x4E00 + i) for i in range(100)]
    said = rng.choices(letters, k=60_000)
    heard = [new for old in said for new in rng.choices([old, "", "山", old + "川"], [90, 3, 4, 3])[0]]
    if fault == "skipped":
        del heard[5_000:14_000]
    elif fault == "invented":
        heard[5_000:5_000] = rng.choices(letters, k=9_000)
    elif fault == "unrelated":
        rng.shuffle(heard)
    align, sizes = jiwer.process_words, []
    whole = align(" ".join(said), " ".join(heard))

    def measured(reference, hypothesis):
        sizes.append(len(reference.split()))
        return align(reference, hypothesis)

    monkeypatch.setattr(jiwer, "process_words", measured)
    score = Scorer()("".join(said), "".join(heard), "ja")
    fewest = whole.substitutions + whole.deletions + whole.insertions
    chance_matches = 10 if fault in ("skipped", "invented") else 0  # which the whole finds in a long gap
    assert fewest <= score.errors <= fewest + chance_matches
    assert "".join(stretch for _, stretch, _ in score.alignment) == "".join(said)
    assert max(sizes) < len(said) or fault == "unrelated"
