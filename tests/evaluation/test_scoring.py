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
