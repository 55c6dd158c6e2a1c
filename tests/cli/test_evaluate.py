import json
import shutil

import pytest

from tests.support.layouts import moonshine_folder
from tests.support.speech import ROOT, SAMPLES, sample_text
from whisper_spec.speculation import loop

TINY = ("--model", "tiny", "--padding", "table")


@pytest.fixture
def folder(tmp_path):
    shutil.copy(SAMPLES / "hello.wav", tmp_path)
    return tmp_path


@pytest.fixture
def no_warm_up(monkeypatch):
    """For one short file, warming up doubles the time."""
    monkeypatch.setattr("whisper_spec.evaluation.measure.Evaluation._warm_up", lambda *_: None)


def evaluate(cli, data, *arguments):
    path = (data if data.is_dir() else data.parent) / "report.json"
    status, out, _ = cli("eval", data, "--device", "cpu", "--json", path, *arguments)
    return status, out, json.loads(path.read_bytes())


def key_paths(value, path=()):
    paths = {path}
    if isinstance(value, dict):
        for key, inner in value.items():
            paths |= key_paths(inner, (*path, key))
    elif isinstance(value, list):
        for inner in value:
            paths |= key_paths(inner, path)
    return paths


@pytest.mark.slow
def test_the_report_has_one_run_a_draft_and_a_baseline(cli, folder):
    (folder / "hello.txt").write_text(sample_text("hello.wav").replace("small", "tall"))
    status, out, report = evaluate(
        cli, folder, *TINY, "--draft", "base", "--draft", "tiny", "--baseline", "transformers"
    )
    assert status == 0 and "1 of 1 files" in out and "transformers" in out
    assert [(run["draft"], run["wer"], run["files"], run["identical"]) for run in report["runs"]] == [
        ("base", 1 / 17, 1, 1),
        ("tiny", 1 / 17, 1, 1),
    ]
    assert report["runs"][1]["acceptance"] == 1 and report["baseline"]["wer"] == 1 / 17
    assert (
        report["format_version"] == 1 and report["hardware"]["kernels"] and report["settings"]["speculate"] == "always"
    )
    assert 0.8 < sum(report["plain"]["shares"].values()) <= 1

    released = json.loads((ROOT / "tests/stored/report-1.json").read_bytes())
    assert key_paths(released) <= key_paths(report)


@pytest.mark.slow
def test_a_missing_file_is_listed_and_counted_and_the_page_keeps_text_as_text(cli, folder, no_warm_up):
    (folder / "m.csv").write_text(
        f'audio,text\nhello.wav,"{sample_text("hello.wav").strip()}"\n<script>.wav,three lost words\n'
    )
    status, out, report = evaluate(cli, folder / "m.csv", "--model", "base", "--html", folder / "page.html")
    assert (status, report["runs"][0]["wer"], report["failures"][0]["row"]) == (1, 3 / 20, 3)
    assert "row 3" in out
    page = (folder / "page.html").read_text(encoding="utf-8")
    assert "<script" not in page and "<del>3 lost words</del>" in page and "http" not in page


@pytest.mark.slow
def test_without_references_it_still_checks_exactness_with_drafts_forced_on(cli, folder, no_warm_up):
    status, _, report = evaluate(cli, folder, *TINY, "--draft", "tiny", "--speculate", "auto")
    (run,) = report["runs"]
    assert (status, run["wer"], run["identical"]) == (0, None, 1) and run["checked_tokens"] > 0


@pytest.mark.parametrize(("precision", "expected_status"), [("int8", 1), ("float32", 0)])
@pytest.mark.slow
def test_a_difference_is_caught_and_shown_with_its_logit_gap(
    cli, folder, no_warm_up, monkeypatch, precision, expected_status
):
    accept = loop.accept

    def accept_a_wrong_token(row, proposal, choices):
        if proposal and not row.generated:
            proposal, choices = [], [choices[0]._replace(token=choices[0].token + 1)]
        return accept(row, proposal, choices)

    monkeypatch.setattr(loop, "accept", accept_a_wrong_token)
    status, out, report = evaluate(cli, folder, *TINY, "--draft", "tiny", "--precision", precision)
    (run,) = report["runs"]
    assert (status, run["identical"]) == (expected_status, 0)
    assert run["by_file"][0]["difference"]["logit_gap"] > 1 and "logit gap" in out


@pytest.mark.slow
def test_failed_rows_keep_their_references_in_the_right_units(cli, folder):
    rows = [
        "audio,text,offset",
        f'hello.wav,"{sample_text("hello.wav").strip()}"',
        "gone.wav,今日は晴れ",
        "hello.wav,late,50",
    ]
    (folder / "metadata.csv").write_text("\n".join([*rows, "hello.wav,one,,two,three", "x" * 300]), encoding="utf-8")
    status, _, report = evaluate(cli, folder, "--model", "base", "--draft", "none")
    assert (status, [failure["row"] for failure in report["failures"]]) == (1, [3, 4, 5, 6])
    assert (report["plain"]["deletions"], report["plain"]["cer"]) == (5 + 1 + 1, 1)  # "one two three" is "123"


@pytest.mark.parametrize(
    ("given", "plain", "other"), [("auto", "table", "full"), ("full", "full", "table"), ("sampled", "sampled", "full")]
)
@pytest.mark.slow
def test_both_paddings_are_shown_with_their_error_rates(cli, folder, no_warm_up, given, plain, other):
    (folder / "hello.txt").write_text(sample_text("hello.wav").replace("small", "tall"))
    flags = ["--model", "base", "--draft", "none", "--padding", given, "--compare-padding"]
    status, out, report = evaluate(cli, folder, *flags, "--html", folder / "page.html")
    _, run = report["runs"]  # the first is that of `--draft none`
    assert (status, report["settings"]["padding"], run["name"]) == (0, plain, f"plain, padding {other}")
    assert report["plain"]["wer"] == run["wer"] == 1 / 17
    (rates,) = (line for line in out.splitlines() if line.lstrip("│ ").startswith("WER"))
    assert rates.count("5.88%") == 2
    is_same = run["by_file"][0]["text"] == report["plain"]["by_file"][0]["text"]  # a comma depends on the processor
    assert run["same_text"] == is_same and "Same text" in out
    for shown in (out, (folder / "page.html").read_text(encoding="utf-8")):
        assert f"padding {plain}" in shown and f"padding {other}" in shown


@pytest.mark.slow
def test_paddings_are_not_compared_on_a_back_end_without_a_table(cli, folder):
    flags = ["--model", "base", "--draft", "none", "--backend", "transformers", "--compare-padding"]
    status, _, err = cli("eval", folder, *flags)
    assert status != 0 and len(err.splitlines()) == 1 and "table" in err


@pytest.mark.slow
def test_text_alone_can_be_the_draft(cli, folder, no_warm_up):
    _, _, report = evaluate(cli, folder, *TINY, "--draft", "none", "--draft-text", SAMPLES / "hello.txt")
    assert report["runs"][0]["draft"] == "text" and report["runs"][0]["acceptance"] > 0.3


@pytest.mark.slow
def test_a_sweep_has_a_run_for_each_length_with_intervals_and_commits(cli, tmp_path):
    shutil.copy(SAMPLES / "yes.wav", tmp_path)
    flags = ["--model", "tiny@main", "--padding", "table", "--draft", "tiny", "--draft-length", "1,3", "--repeats", "2"]
    status, out, report = evaluate(cli, tmp_path, *flags, "--html", tmp_path / "page.html")
    settings = report["settings"]
    assert (status, settings["revision"], settings["backend"], len(settings["commit"])) == (0, "main", "kernels", 40)
    assert [run["draft_length"] for run in report["runs"]] == [1, 3]
    for run in report["runs"]:
        positions = run["acceptance_by_position"]
        kinds = run["acceptance_by_kind"]
        low, high = run["speedup_interval"]
        assert run["checked_tokens"] > 0 and len(positions) == run["draft_length"]
        assert sum(counts["drafted"] for counts in positions) == run["checked_tokens"]  # of one repeat, not both
        assert sum(counts["judged"] for counts in positions) == kinds["text"]["judged"] + kinds["timestamps"]["judged"]
        assert low <= run["speedup"] <= high and len(run["seconds_by_repeat"]) == 2
        assert run["draft_checkpoints"] == [{"name": "tiny", "revision": None, "commit": settings["commit"]}]
    assert "draft tiny, length 3" in out and "position 3" in out and "timestamps" in out
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "by draft length" in page and "Acceptance by position" in page and "text and timestamps" in page


@pytest.mark.slow
def test_moonshine_is_evaluated_with_a_draft_and_refused_a_baseline(cli, folder, tmp_path_factory):
    target = moonshine_folder(tmp_path_factory.mktemp("target"))
    draft = moonshine_folder(tmp_path_factory.mktemp("draft"), noise=0.03)
    status, _, report = evaluate(cli, folder, "--model", target, "--draft", draft, "--html", folder / "page.html")
    (run,) = report["runs"]
    assert (status, report["settings"]["backend"], report["settings"]["commit"]) == (0, "transformers", None)
    assert run["identical"] == 1 and run["checked_tokens"] > 0
    assert run["acceptance_by_kind"]["timestamps"]["judged"] == 0

    status, _, err = cli("eval", folder, "--model", target, "--baseline", "transformers")
    assert status != 0 and len(err.splitlines()) == 1 and "only Whisper" in err


@pytest.mark.slow
def test_several_models_share_one_table_one_page_and_one_trace(cli, folder, tmp_path_factory, no_warm_up):
    other = moonshine_folder(tmp_path_factory.mktemp("models") / "<b>")
    shutil.copy(SAMPLES / "german.flac", folder)
    rows = [
        f'{name},"{sample_text(name).strip()}",{code}' for name, code in (("hello.wav", "en"), ("german.flac", "de"))
    ]
    (folder / "m.csv").write_text("\n".join(["audio,text,language", *rows]))
    outputs = ("--html", folder / "page.html", "--trace", folder / "trace.jsonl", "--draft", "none")
    status, out, report = evaluate(cli, folder / "m.csv", "--model", "base", "--model", other, *outputs)

    (second,) = report["other_models"]
    assert [each["settings"]["model"] for each in (report, second)] == ["base", str(other)]
    assert report["plain"]["wer"] < 0.2 and second["plain"]["wer"] >= 1
    assert (status, report["failures"], len(second["failures"])) == (1, [], 1), "it knows no German"
    (header,) = (line for line in out.splitlines() if "base: plain" in line)
    (errors,) = (line for line in out.splitlines() if line.startswith("WER"))
    assert f"{other}: plain" in header and f"{other}: 1 of 2 files failed" in out
    assert all(f"{each['plain']['wer']:.2%}" in errors for each in (report, second))
    page = (folder / "page.html").read_text(encoding="utf-8")
    assert page.count("Files, worst first") == 2 and "&lt;b&gt;: plain" in page and str(other) not in page
    traced = {json.loads(line)["model"] for line in (folder / "trace.jsonl").read_text().splitlines()}
    assert traced == {"base", str(other)}


@pytest.mark.slow
def test_whisper_is_evaluated_on_the_transformers_back_end(cli, tmp_path, no_warm_up):
    shutil.copy(SAMPLES / "yes.wav", tmp_path)
    status, _, report = evaluate(cli, tmp_path, "--model", "tiny", "--draft", "tiny", "--backend", "transformers")
    (run,) = report["runs"]
    assert (status, report["settings"]["backend"], run["identical"]) == (0, "transformers", 1)
    assert run["checked_tokens"] > 0


@pytest.mark.parametrize("lengths", ["0", "6-2", "two", "1,,2", "", "1-999999999"])
def test_bad_draft_lengths_get_one_line(cli, folder, lengths):
    status, _, err = cli("eval", folder, "--draft-length", lengths)
    assert status != 0 and len(err.splitlines()) == 1 and "--draft-length" in err
