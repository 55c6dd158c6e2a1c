"""`whisper_spec.evaluate`, with a user's drafts and with a text model."""

import json
import shutil

import pytest

import whisper_spec
from tests.support.speech import SAMPLES, sample_text
from whisper_spec.evaluation.contestants import Contestant
from whisper_spec.evaluation.measure import Miss


class Script:
    """Knows the words of hello.wav, in lower case and without punctuation."""

    def for_window(self, context):
        self.known = context.tokenize(" " + sample_text("hello.wav").lower().replace(",", "").replace(".", "").strip())
        return self

    def propose(self, tokens, limit):
        place = self.known.index(tokens[-1]) + 1 if tokens[-1] in self.known else 0
        return self.known[place : place + limit]


@pytest.fixture
def folder(tmp_path):
    for name in ("hello.wav", "hello.txt"):
        shutil.copy(SAMPLES / name, tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("guess", "right", "kind"),
    [
        (" the", "<timestamp>", "timestamps"),
        (" and", ",", "punctuation"),
        (".", " and", "punctuation"),
        (" paris", " Paris", "capitals"),
        (" stars", " stairs", "words"),
        ("\ufffd", "\ufffd", "words"),
        ("<end>", " more", "end of text"),
    ],
)
def test_a_miss_has_a_kind(guess, right, kind):
    assert Miss(guess, right).kind == kind


@pytest.mark.slow
def test_a_users_drafts_stand_beside_a_stock_one_with_their_misses_the_ceiling_and_a_trace(folder, no_warm_up):
    paths = {name: folder / f"report.{name}" for name in ("json", "html", "trace")}
    drafts = [Script(), Script(), "tiny"]
    report = whisper_spec.evaluate(folder, model="base", draft=drafts, draft_length=[2, "auto"], device="cpu", **paths)
    assert report == json.loads(paths["json"].read_bytes())
    runs = {run["name"]: run for run in report["runs"]}
    assert list(runs) == [f"draft {name}{end}" for name in ("Script", "Script 2", "tiny") for end in (", length 2", "")]
    assert all(run["identical"] == 1 and run["checked_tokens"] for run in runs.values())

    own = runs["draft Script"]
    misses = own["misses"]
    assert {"guess": " a", "right": " A", "kind": "capitals", "count": 1} in misses["commonest"]
    assert misses["shares"]["timestamps"] > 0 and sum(misses["shares"].values()) == pytest.approx(1)
    assert report["ceiling"]["by_file"][0]["text"] == report["plain"]["by_file"][0]["text"]
    page = paths["html"].read_text(encoding="utf-8")
    assert "What is left to win" in page and "&lt;timestamp&gt;" in page and "by draft length" in page

    lines = [json.loads(line) for line in paths["trace"].read_bytes().splitlines()]
    rounds = {name: [line for line in lines if line["run"] == name] for name in ("plain", "draft Script")}
    written = []
    for line in rounds["draft Script"]:
        written += [*line["proposal"][: line["accepted"]], line["target_token"]]
    assert written == [line["target_token"] for line in rounds["plain"]]
    assert sum(line["accepted"] < len(line["proposal"]) for line in rounds["draft Script"]) == misses["count"]
    assert all(line["file"] == "hello.wav" and line["verify_seconds"] > 0 for line in lines)


@pytest.mark.slow
def test_the_ceiling_decodes_each_window_in_one_pass(tmp_path, no_warm_up, monkeypatch):
    stats, run_contestant = {}, Contestant.run

    def noting_stats(contestant, *arguments):
        run = run_contestant(contestant, *arguments)
        stats[contestant.name] = run.stats
        return run

    monkeypatch.setattr(Contestant, "run", noting_stats)
    shutil.copy(SAMPLES / "lighthouse.mp3", tmp_path)
    whisper_spec.evaluate(tmp_path, model="tiny", padding="table", draft=Script(), language="en", device="cpu")
    perfect = stats["perfect draft"]
    assert perfect.target_passes == perfect.windows > 1 and perfect.accepted == stats["plain"].tokens


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["auto", "int8"])
def test_a_text_model_is_checked_timed_and_scored(cli, tmp_path, precision):
    manifest = tmp_path / "texts.csv"
    manifest.write_text('Input;Text\n"Translate to German: The house is small.";Das Haus ist klein.\n;No input\n')
    model = "google/flan-t5-small"
    flags = [
        "--model",
        model,
        "--draft",
        model,
        "--baseline",
        "transformers",
        "--device",
        "cpu",
        "--precision",
        precision,
    ]
    status, out, _ = cli("eval", manifest, *flags, "--json", tmp_path / "r.json", "--html", tmp_path / "r.html")
    report = json.loads((tmp_path / "r.json").read_bytes())
    (run,) = report["runs"]
    assert (status, run["identical"], run["acceptance"], run["times_real_time"]) == (1, 1, 1.0, None)
    assert [failure["row"] for failure in report["failures"]] == [3] and "transformers, assisted" in out
    assert run["by_file"][0]["text"] == report["baseline"]["by_file"][0]["text"] and run["by_file"][0]["wer"] < 0.5


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "tiny"}, "give a text model"),
        ({"language": "de"}, "cannot use language"),
        ({"prune": "on"}, "cannot use prune"),
        ({"repeats": 0}, "repeats must be"),
        ({"draft": Script}, "Give an instance"),
    ],
)
def test_what_does_not_suit_text_is_refused(tmp_path, options, cause):
    (tmp_path / "texts.jsonl").write_text('{"input": "Say yes."}')
    with pytest.raises(whisper_spec.WhisperSpecError, match=cause):
        whisper_spec.evaluate(tmp_path / "texts.jsonl", **{"model": "google/flan-t5-small", "draft": None} | options)


def test_a_trace_is_never_written_over_a_reference(folder):
    reference = next(folder.glob("*.txt"))
    with pytest.raises(whisper_spec.WhisperSpecError, match="may be a reference"):
        whisper_spec.evaluate(folder, model="tiny", trace=reference)
