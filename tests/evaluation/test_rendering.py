import json

import pytest

from tests.support.speech import ROOT
from whisper_spec.evaluation import summary
from whisper_spec.evaluation.page import render_page
from whisper_spec.evaluation.plots import plots
from whisper_spec.evaluation.report import acceptance
from whisper_spec.evaluation.table import in_blocks, table
from whisper_spec.transcript.stats import Stats


@pytest.fixture
def released():
    return json.loads((ROOT / "tests/stored/report-1.json").read_bytes())


def test_a_released_report_is_still_shown(released):
    rows = table(released)
    assert rows[0] == ["", "plain", "draft tiny", "transformers"]
    assert rows[1] == ["Identical to plain", "", "2 of 2 files", ""]
    assert summary.heading(released).startswith("tiny, int8 on") and summary.notes(released) == []
    assert "hello.wav" in render_page(released) and plots(released) == []


def test_acceptance_adds_up_files_whose_proposals_differ_in_length(released):
    short = Stats(drafted_by_position=[4], judged_by_position=[4], accepted_by_position=[1])
    long = Stats(drafted_by_position=[6] * 10, judged_by_position=[6] + [2] * 9, accepted_by_position=[2] * 9 + [1])
    released["runs"][0] |= acceptance([short, long])
    cells = {row[0].strip(): row[2] for row in table(released)}
    assert cells["of those judged, position 1"] == "30% of 10"
    assert cells["of those judged, later"] == "75% of 4"


def test_a_sweep_is_plotted_and_a_drafts_name_stays_text(released):
    (run,) = released["runs"]
    stats = Stats(drafted_by_position=[2], judged_by_position=[2], accepted_by_position=[1])
    run |= acceptance([stats]) | {"draft": "<script>", "speedup_interval": [0.1, 90], "decoding_speedup_interval": None}
    run["draft_checkpoints"] = [{"name": "<script>", "revision": None, "commit": None}]
    released["runs"] = [run | {"draft_length": length, "speedup": 1.5} for length in (2, 4, None)]

    end_to_end, _, _ = plots(released)
    (series,) = end_to_end.series
    assert ([point.x for point in series.points], series.level) == ([2, 4], 1.5)
    assert end_to_end.y_ticks[-1] < 3
    assert "<script" not in render_page(released)


def test_a_wide_table_is_split_with_its_labels():
    rows = [["", "a", "b", "c"], ["both", "1", "2", "3"], ["last only", "", "", "4"]]
    assert in_blocks(rows, 2) == [[["", "a", "b"], ["both", "1", "2"]], [["", "c"], ["both", "3"], ["last only", "4"]]]


def test_one_file_of_a_language_is_not_files(released):
    for run in (released["plain"], *released["runs"], released["baseline"]):
        (scores,) = run["by_language"].values()
        run["by_language"] = {"de": scores | {"scored_files": 1}, "en": scores}
    labels = [row[0].strip() for row in table(released)]
    assert "de WER, 1 file" in labels and "en WER, 2 files" in labels
