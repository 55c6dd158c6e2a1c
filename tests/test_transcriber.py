import json
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

import whisper_spec
from tests.support.speech import ROOT, SAMPLES, sample, sample_text, wer, without_stats
from whisper_spec import Transcript, WhisperSpecError, WhisperSpecWarning
from whisper_spec.drafts.chain import DraftChain
from whisper_spec.pipeline.batch import Batch

HELLO, LIGHTHOUSE = SAMPLES / "hello.wav", SAMPLES / "lighthouse.mp3"


@pytest.mark.slow
def test_the_defaults_transcribe_a_long_sample_with_small_drafted_by_tiny_in_int8():
    transcript = whisper_spec.transcribe(LIGHTHOUSE, device="cpu")
    assert wer(sample_text("lighthouse.mp3"), transcript.text) < 0.03
    stats = transcript.stats
    assert (transcript.language, stats.model, stats.draft, stats.precision) == ("en", "small", "tiny", "int8")
    assert stats.accepted > 0


def test_every_public_name_imports():
    assert [getattr(whisper_spec, name).__name__ for name in whisper_spec.__all__] == whisper_spec.__all__


def test_the_version_is_the_projects():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert whisper_spec.__version__ == project["version"]
    assert "__version__" in dir(whisper_spec)


@pytest.mark.slow
def test_translate_gives_english(small):
    transcript = small.transcribe(sample("german.flac"), task="translate")
    assert transcript.language == "de" and "weather" in transcript.text


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_a_call_leaves_nothing_behind_for_the_next(precision):
    transcriber = whisper_spec.Transcriber("base", "tiny", "always", "cpu", precision)
    first = transcriber.transcribe(HELLO)
    next(transcriber.stream(LIGHTHOUSE, initial_prompt="Abandoned half way."))
    assert without_stats(transcriber.transcribe(HELLO)) == without_stats(first)
    assert first.stats.accepted > 0


def test_calls_from_two_threads_do_not_mix(tiny):
    paths = [HELLO, SAMPLES / "german.flac"]
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(tiny.transcribe, paths))
    assert [without_stats(t) for t in together] == [without_stats(tiny.transcribe(path)) for path in paths]


@pytest.mark.slow
def test_reading_ahead_on_a_second_thread_changes_nothing():
    one, two = (whisper_spec.Transcriber("tiny", None, device="cpu", threads=threads) for threads in (1, 2))
    paths = [HELLO, SAMPLES / "hello.txt", LIGHTHOUSE]
    hello, error, lighthouse = two.transcribe_many(paths)
    assert isinstance(error, WhisperSpecError)
    assert without_stats(hello) == without_stats(one.transcribe(HELLO))
    assert lighthouse.segments == list(two.stream(LIGHTHOUSE)) == one.transcribe(LIGHTHOUSE).segments


@pytest.fixture(scope="module")
def lighthouse(base):
    return base.transcribe(LIGHTHOUSE)


@pytest.mark.slow
def test_stream_gives_the_transcripts_segments(base, lighthouse):
    assert list(base.stream(LIGHTHOUSE)) == lighthouse.segments


@pytest.mark.slow
def test_transcribe_many_keeps_order_shares_batches_and_survives_a_bad_file(base, lighthouse, monkeypatch):
    paths = [LIGHTHOUSE, SAMPLES / "hello.txt", SAMPLES / "german.flac", HELLO]
    recordings_in_a_round, step = [], Batch.step

    def counted_step(batch):
        recordings_in_a_round.append(len({id(occupant.window.stats) for occupant in batch._rows.values()}))
        step(batch)

    monkeypatch.setattr(Batch, "step", counted_step)
    results = list(base.transcribe_many(paths))
    assert isinstance(results.pop(1), WhisperSpecError) and max(recordings_in_a_round) == 3
    assert list(map(without_stats, results)) == list(map(without_stats, [lighthouse, *map(base.transcribe, paths[2:])]))


@pytest.fixture
def prompts(monkeypatch, whisper):
    """The text that each attempt is shown."""
    seen, start = [], DraftChain.start

    def record(chain, row):
        seen.append(whisper.detokenize(row.tokens))
        start(chain, row)

    monkeypatch.setattr(DraftChain, "start", record)
    return seen


def test_the_prompt_and_the_glossary_reach_every_window(tiny, tmp_path, prompts):
    (tmp_path / "terms.txt").write_bytes("\ufeffkeeper\r\n\r\n Fresnel lens \r\nkeeper\r\n".encode())
    tiny.transcribe(LIGHTHOUSE, initial_prompt="A story. <|endoftext|>", glossary=tmp_path / "terms.txt")
    assert prompts.count(" A story. <|endoftext|> keeper, Fresnel lens.") >= 2
    assert len(set(prompts) - {""}) == 1  # a window that it may have misled is checked without it


@pytest.mark.slow
def test_previous_text_is_shown_only_when_asked(tiny, prompts):
    tiny.transcribe(LIGHTHOUSE)
    assert set(prompts) == {""}
    tiny.transcribe(LIGHTHOUSE, condition_on_previous_text=True)
    assert "narrow road" in prompts[-1]


def test_a_long_prompt_keeps_its_end(tiny, prompts):
    with pytest.warns(WhisperSpecWarning, match="leaves out the first"):
        tiny.transcribe(HELLO, initial_prompt="Beginning. " + "So it goes. " * 100 + "Finis.")
    assert prompts[0].endswith("Finis.") and "Beginning" not in prompts[0]


def test_a_long_glossary_is_capped_with_a_warning(base, tmp_path):
    (tmp_path / "terms.txt").write_text("\n".join(f"term{i}" for i in range(500)))
    with pytest.warns(WhisperSpecWarning, match="capped at 223 tokens"):
        transcript = base.transcribe(HELLO, glossary=tmp_path / "terms.txt", draft_window=4)
    assert "small model" in transcript.text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"langauge": "de"}, "Did you mean language"),
        ({"model": "base"}, "Transcriber"),
        ({"batch_size": 0}, "batch_size"),
        ({"draft_length": 0}, "draft_length"),
        ({"backend": "torch"}, "Transcriber"),
        ({"temperature": float("nan")}, "temperature"),
        ({"vad": "no"}, "True or False"),
        ({"clip_timestamps": "9,3"}, "rising"),
        ({"language": "yue"}, "large-v3"),
        ({"sample_rate": 16}, "hertz"),
        ({"glossary": "absent.txt"}, "absent.txt"),
    ],
)
def test_a_bad_option_is_named(tiny, options, cause):
    with pytest.raises(WhisperSpecError, match=cause):
        tiny.transcribe(HELLO, **options)


def test_json_has_the_promised_keys_and_loads_back(base, tmp_path):
    transcript = base.transcribe(SAMPLES / "german.flac")
    transcript.save(tmp_path / "a.json")
    assert Transcript.load(tmp_path / "a.json") == transcript
    stored = json.loads((tmp_path / "a.json").read_bytes())
    assert stored.keys() >= {"text", "language", "segments", "format_version", "duration", "stats"}
    assert stored["stats"].keys() >= {"drafted", "accepted", "target_passes", "encoder_passes", "seconds", "precision"}
    assert stored["segments"][0].keys() >= {
        "id",
        "seek",
        "start",
        "end",
        "text",
        "tokens",
        "temperature",
        "avg_logprob",
        "compression_ratio",
        "no_speech_prob",
    }
