import math

import pytest

from tests.support.speech import SAMPLES
from whisper_spec.evaluation import measure, summary
from whisper_spec.evaluation.contestants import Contestant, Contestants
from whisper_spec.evaluation.dataset import load_items
from whisper_spec.evaluation.job import parse_draft_lengths
from whisper_spec.evaluation.report import make_report, speedup_interval
from whisper_spec.evaluation.systems import SpeechSystem
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.engine import Engine


@pytest.mark.parametrize(
    ("values", "lengths"),
    [([], [None]), (["4"], [4]), (["8", "2"], [2, 8]), (["auto, 1-3", "2-4"], [1, 2, 3, 4, None])],
)
def test_draft_lengths_are_lists_ranges_or_repeated(values, lengths):
    assert parse_draft_lengths(values) == lengths


def test_the_interval_is_students_t_on_paired_ratios():
    assert speedup_interval([2], [1]) is None
    assert speedup_interval([2, 6, 4], [1, 3, 2]) == pytest.approx([2, 2])  # a slow repeat is slow for both
    factor = math.exp(4.302653 * math.log(2) / math.sqrt(3))
    assert speedup_interval([1, 2, 4], [1, 1, 1]) == pytest.approx([7 / 3 / factor, 7 / 3 * factor])


@pytest.mark.slow
def test_repeats_are_interleaved_and_a_lossy_contestant_is_only_scored(model_pair, monkeypatch):
    options = DecodeOptions(speculate="always", language="en")
    plain = Contestant("plain", SpeechSystem(Engine(model_pair(draft=None))), {"speculate": "never"})
    lossy = Contestant("untimed", plain.system, {"timestamps": False}, is_lossless=False)
    order = []
    run_contestant = Contestant.run

    def noting_order(contestant, *arguments):
        order.append(contestant.name)
        return run_contestant(contestant, *arguments)

    monkeypatch.setattr(Contestant, "run", noting_order)
    items = [item for item in load_items(SAMPLES, None, 0) if item.name.endswith("yes.wav")]
    evaluation = measure.Evaluation(Contestants(plain, [lossy]), options, 2, None, {})
    measure.measure_in_turns([evaluation], items)
    report = make_report(evaluation, items, {"normalizer": "auto"})

    (run,) = report["runs"]
    assert order[2:] == ["plain", "untimed", "untimed", "plain"]  # after the warm-up
    assert (run["identical"], run["wer"], run["changes"]) == (None, 0, {"timestamps": False})
    assert [run["name"] for run in summary.columns(report)] == ["plain", "untimed"] and summary.notes(report) == []
