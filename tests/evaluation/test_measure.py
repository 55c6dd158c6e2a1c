import math
import threading
from dataclasses import replace

import pytest

from tests.support.speech import SAMPLES
from whisper_spec.evaluation import measure, progress, summary
from whisper_spec.evaluation.contestants import Contestant, load_contestants
from whisper_spec.evaluation.dataset import load_items
from whisper_spec.evaluation.report import make_report
from whisper_spec.evaluation.speed import speedup_interval
from whisper_spec.evaluation.sweep import parse_draft_lengths
from whisper_spec.options import DecodeOptions, ModelOptions


@pytest.mark.parametrize(
    ("values", "lengths"),
    [([], [None]), (["4"], [4]), (["8", "2"], [2, 8]), (["auto, 1-3", "2..4"], [1, 2, 3, 4, None])],
)
def test_draft_lengths_are_lists_ranges_or_repeated(values, lengths):
    assert parse_draft_lengths(values) == lengths


def test_the_interval_is_students_t_on_paired_ratios():
    assert speedup_interval([2], [1]) is None
    assert speedup_interval([2, 6, 4], [1, 3, 2]) == pytest.approx([2, 2])  # a slow repeat is slow for both
    factor = math.exp(4.303 * math.log(2) / math.sqrt(3))
    assert speedup_interval([1, 2, 4], [1, 1, 1]) == pytest.approx([7 / 3 / factor, 7 / 3 * factor])


@pytest.mark.slow
def test_repeats_are_interleaved_and_a_lossy_contestant_is_only_scored(monkeypatch):
    options = DecodeOptions(speculate="always", language="en")
    loaded = load_contestants(ModelOptions("tiny", device="cpu"), options, [], [None], with_baseline=False)
    lossy = Contestant("untimed", loaded.plain.engine, {"timestamps": False}, is_lossless=False)
    order = []
    run_contestant = measure.run_contestant

    def noting_order(contestant, *arguments):
        order.append(contestant.name)
        return run_contestant(contestant, *arguments)

    monkeypatch.setattr(measure, "run_contestant", noting_order)
    items = [item for item in load_items(SAMPLES, None, 0) if item.name.endswith("yes.wav")]
    evaluation = measure.Evaluation(replace(loaded, runs=[lossy]), options, repeats=2)
    evaluation.measure(items)
    report = make_report(evaluation, items, "auto", {})

    (run,) = report["runs"]
    assert order[2:] == ["plain", "untimed", "untimed", "plain"]  # after the warm-up
    assert (run["identical"], run["wer"], run["changes"]) == (None, 0, {"timestamps": False})
    assert [name for name, _ in summary.columns(report)] == ["plain", "untimed"] and summary.notes(report) == []


def test_a_log_gets_a_line_at_each_end_and_none_for_each_file(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_LOG_EVERY_SECONDS", 3600)
    with progress.showing_progress(500) as advance:
        for _ in range(500):
            advance()
    first, last = capsys.readouterr().err.splitlines()
    assert first == "Evaluating 500 files." and last.startswith("Evaluated 500 of 500 files")


def test_a_log_gets_lines_while_one_long_file_runs(capsys, monkeypatch):
    logged = threading.Event()
    monkeypatch.setattr(progress, "_LOG_EVERY_SECONDS", 0.001)
    monkeypatch.setattr(progress, "_write", lambda line: "0 of 1" in line and logged.set())
    with progress.showing_progress(1):
        assert logged.wait(60)


def test_a_progress_line_says_how_long_is_left():
    assert progress.progress_line(100, 400, 90) == "Evaluated 100 of 400 files in 0:01:30, about 0:04:30 left."
