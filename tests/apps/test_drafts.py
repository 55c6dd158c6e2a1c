"""The worked drafts: each is accepted on speech that it knows, and changes nothing."""

import pytest

import whisper_spec
from apps.drafts.train_medusa import train
from tests.support.speech import ROOT, SAMPLES, without_stats

pytestmark = pytest.mark.slow


def accepted_share(tiny, name, clip="weather.flac"):
    drafted = whisper_spec.transcribe(SAMPLES / clip, model="tiny", draft=f"{ROOT}/apps/drafts/{name}", device="cpu")
    assert without_stats(drafted) == without_stats(tiny.transcribe(SAMPLES / clip))
    return drafted.stats.accepted / drafted.stats.tokens


def test_the_ctc_draft_finds_its_place_after_each_miss_and_sits_out_german(tiny):
    assert accepted_share(tiny, "ctc.py:Wav2Vec2") > 0.3  # timestamps and punctuation are never its own
    assert accepted_share(tiny, "ctc.py:Wav2Vec2", "german.flac") == 0


def test_the_ngram_draft_reads_a_folder_jobs_transcripts(cli, tiny, tmp_path, monkeypatch):
    cli("transcribe", SAMPLES / "weather.flac", "--model", "tiny", "-o", tmp_path, "-f", "json")
    monkeypatch.setenv("TRANSCRIPTS", str(tmp_path))
    assert accepted_share(tiny, "ngrams.py:NGrams") > 0.4


def test_medusas_heads_learn_from_distills_labels(cli, tiny, tmp_path, monkeypatch):
    status, out, _ = cli("distill", SAMPLES / "weather.flac", "--model", "tiny", "--kind", "labels", "-o", tmp_path)
    assert status == 0 and "read_labels" in out
    train.callback(str(tmp_path), str(tmp_path / "heads.pt"), "openai/whisper-tiny", n_heads=3, epochs=40)
    monkeypatch.setenv("MEDUSA_HEADS", str(tmp_path / "heads.pt"))
    assert accepted_share(tiny, "medusa.py:Medusa") > 0.5
