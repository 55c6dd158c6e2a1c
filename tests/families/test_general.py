import numpy as np
import pytest
import transformers

from tests.support.checkpoints import edit_json
from tests.support.layouts import END_TOKEN, LAYOUTS, inputs_of, layout_folder, moonshine_folder
from tests.support.speech import RATE, SAMPLES, sample, sample_text, silence, tokens, wer
from whisper_spec import Transcriber
from whisper_spec.errors import ModelError, OptionError, WhisperSpecWarning
from whisper_spec.families import FAMILIES

pytestmark = pytest.mark.filterwarnings("ignore:.*token limit")


def load(folder, draft=None, **options):
    return Transcriber(folder, draft, "always", device="cpu", **options)


def clip(seconds=2):
    return sample("hello.wav")[: round(seconds * RATE)]


def generated(folder, audio, language="en", **options):
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(folder)
    inputs = inputs_of(transformers.AutoProcessor.from_pretrained(folder), audio, language)
    (ids,) = model.generate(**inputs, **options).tolist()
    n_prompt = inputs["decoder_input_ids"].shape[1] if "decoder_input_ids" in inputs else 0
    n_prompt += not n_prompt or ids[0] != inputs["decoder_input_ids"][0, 0]
    return [token for token in ids[n_prompt:] if token != END_TOKEN]


@pytest.fixture(scope="module")
def canary(tmp_path_factory):
    return layout_folder("canary", tmp_path_factory.mktemp("canary"))


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_drafted_clips_of_different_lengths_give_generates_tokens(tmp_path, layout):
    target, draft = layout_folder(layout, tmp_path / "target"), layout_folder(layout, tmp_path / "draft", noise=0.03)
    transcriber = load(target, draft, vad=False, language="en", max_new_tokens=24, batch_size=3)
    clips = [clip(1.3), clip(4), clip(0.5), clip(2.01), clip(3)]
    transcripts = list(transcriber.transcribe_many(clips))
    for audio, transcript in zip(clips, transcripts, strict=True):
        assert tokens(transcript) == generated(target, audio, max_new_tokens=24)
        assert transcript.text.split() == transcriber.detokenize(tokens(transcript)).split() != []
    assert len({transcript.text for transcript in transcripts}) > 2, "the network must hear the sound"
    accepted, drafted = (sum(getattr(each.stats, name) for each in transcripts) for name in ("accepted", "drafted"))
    assert 0 < accepted < drafted
    assert (transcript.stats.backend, transcript.stats.precision) == ("transformers", "float32")
    shares_batches = transcriber._engine.models.backend.max_batch_size is None
    assert shares_batches == (layout != "speech_to_text")


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("precision", ["auto", "int8"])
def test_the_command_writes_subtitles_with_a_draft(cli, tmp_path, layout, precision):
    folder = layout_folder(layout, tmp_path, max_new_tokens=9)
    models = ("--model", folder, "--draft", folder, "--speculate", "always", "--precision", precision)
    status, out, err = cli("transcribe", SAMPLES / "hello.wav", *models, "--device", "cpu", "-f", "srt")
    assert status == 0 and " --> " in out and "accepted" in err


@pytest.mark.parametrize(
    "rules",
    [
        {"repetition_penalty": 1.5, "no_repeat_ngram_size": 2},
        {"suppress_tokens": list(range(20, 120)), "begin_suppress_tokens": list(range(120, 190))},
        {"forced_eos_token_id": 77, "min_new_tokens": 5, "sequence_bias": [[[END_TOKEN], 99.0]]},
        {"bad_words_ids": [[token] for token in range(30, 150)], "forced_eos_token_id": 25},
    ],
)
def test_the_generation_config_gives_the_token_rules_and_the_limit(tmp_path, canary, rules):
    folder = layout_folder("canary", tmp_path, max_new_tokens=12, **rules)
    transcript = load(folder, folder).transcribe(clip(), language="de", vad=False)
    assert tokens(transcript) == generated(folder, clip(), "de") != generated(canary, clip(), "de", max_new_tokens=12)
    assert transcript.stats.accepted > 0


@pytest.mark.parametrize(("name", "rate"), [("moonshine-tiny", 6.5), ("moonshine-base-es", 6.5), ("a-tiny-ja", 13)])
def test_moonshines_limit_goes_by_its_language(tmp_path, name, rate):
    folder = layout_folder("moonshine", tmp_path / name, suppress_tokens=[END_TOKEN], max_length=10)
    with pytest.warns(WhisperSpecWarning, match="token limit"):
        assert len(tokens(load(folder).transcribe(clip(4), vad=False))) == 4 * rate + 3


@pytest.mark.parametrize(("name", "language"), [("moonshine-tiny", "en"), ("moonshine-tiny-ja", "ja"), ("my-it", "en")])
def test_a_model_that_takes_no_language_has_that_of_its_name(tmp_path, name, language):
    folder = moonshine_folder(tmp_path / name)
    with pytest.raises(OptionError, match=r"knows only \w+, not de"):
        load(folder, language="de")
    assert load(folder).transcribe(clip(), language=f"de,{language}").language == language


def test_the_languages_are_those_that_the_processor_has_prompts_for(canary):
    transcriber = load(canary)
    assert transcriber.languages == ("en", "de", "fr")
    with pytest.raises(OptionError, match="knows only English, French, German, not ja"):
        transcriber.transcribe(clip(), language="ja")


@pytest.mark.parametrize(("layout", "prompted_with"), [("canary", "en"), ("cohere_asr_v2", None)])
def test_a_model_that_tells_no_language_gets_a_warning_and_any_prompt_that_leaves_it_open(
    tmp_path, layout, prompted_with
):
    folder = layout_folder(layout, tmp_path, max_new_tokens=12)
    with pytest.warns(WhisperSpecWarning, match="English is assumed"):
        transcript = load(folder).transcribe(clip(), vad=False)
    assert tokens(transcript) == generated(folder, clip(), prompted_with) != generated(folder, clip(), "de")


def test_a_model_translates_if_its_processor_takes_a_target_language(tmp_path, canary):
    processor = transformers.AutoProcessor.from_pretrained(canary)
    inputs = processor.apply_transcription_request(clip(), "de", target_language="en")
    expected = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(canary).generate(**inputs, max_new_tokens=9)
    found = load(canary).transcribe(clip(), language="de", task="translate", vad=False, max_new_tokens=9)
    assert tokens(found) == expected[0, -9:].tolist() != generated(canary, clip(), "de", max_new_tokens=9)
    with pytest.raises(OptionError, match="translate"):
        load(layout_folder("cohere_asr", tmp_path), task="translate")


@pytest.mark.parametrize(
    ("name", "value"),
    [("word_timestamps", True), ("initial_prompt", "Hi"), ("temperature", 0.4), ("speaker_turns", "a.rttm")],
)
def test_what_it_cannot_do_is_refused_by_name(canary, name, value):
    with pytest.raises(OptionError, match=f"does not support .*{name}"):
        load(canary, **{name: value})


def test_each_word_has_its_own_tokens_so_that_stitching_drops_them_with_it(canary):
    transcriber = load(canary, language="en", vad=False, max_new_tokens=24)
    family = transcriber._engine.models.family
    segments = []
    decode = family._segments
    family._segments = lambda *arguments: segments.extend(decode(*arguments)) or segments
    transcriber.transcribe(clip())
    words = [word for segment in segments for word in segment.words]
    assert len(words) > 1 and [transcriber.detokenize(word.tokens) for word in words] == [word.text for word in words]


@pytest.mark.parametrize(("n_takes", "pause_seconds"), [(4, 0.5), (2, 1.5)])
def test_segments_end_in_pauses_unless_no_timestamps_are_asked_for(canary, n_takes, pause_seconds):
    take = sample("hello.wav") if n_takes > 2 else clip(1.2)
    audio = np.tile(np.concatenate([silence(pause_seconds), take]), n_takes)
    transcriber = load(canary, language="en", max_new_tokens=40)
    ends = np.arange(1, n_takes + 1) * len(audio) / n_takes / RATE
    segments = transcriber.transcribe(audio).segments
    assert len(segments) >= 2 and segments[-1].end > ends[-1] - 0.5
    for segment in segments:
        assert segment.end - segment.start <= 12
        assert min(abs(ends - segment.end)) < 0.5 and min(abs(ends - len(take) / RATE - segment.start)) < 0.5
    assert len(transcriber.transcribe(audio, timestamps=False).segments) == 1


def test_a_token_alone_keeps_its_space(canary):
    transcriber = load(canary)
    assert [transcriber.detokenize(ids) for ids in ([50], [50, 51], [END_TOKEN], [])] == [" w50", " w50 w51", "", ""]


def test_a_draft_of_another_layout_is_taken_if_it_has_the_vocabulary(tmp_path, canary):
    found = load(canary, layout_folder("cohere_asr", tmp_path / "same")).transcribe(
        clip(), language="en", vad=False, max_new_tokens=9
    )
    assert tokens(found) == generated(canary, clip(), max_new_tokens=9) and found.stats.drafted > 0
    with pytest.raises(ModelError, match="another vocabulary"):
        load(canary, moonshine_folder(tmp_path / "other"))
    with pytest.raises(ModelError, match="it is a whisper model"):
        load(canary, "tiny")


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        ('{"model_type": "wav2vec2"}', "is no encoder-decoder"),
        ('{"model_type": "voxtral"}', "is no encoder-decoder"),
        ('{"model_type": "t5"}', "does not hear speech"),
        ('{"model_type": "parrot"}', "does not know"),
        ('{"model_type": "canary"}', "processor"),
    ],
)
def test_another_kind_of_model_is_refused_before_its_weights_are_needed(tmp_path, config, reason):
    (tmp_path / "config.json").write_text(config)
    with pytest.raises(ModelError, match=reason):
        load(tmp_path)


def test_a_processor_that_builds_no_prompt_at_all_is_refused(tmp_path):
    (layout_folder("canary", tmp_path) / "chat_template.jinja").unlink()
    with pytest.raises(ModelError, match=r"prompt: .*chat template"):
        load(tmp_path)


def test_a_prompt_that_names_no_language_is_used_as_it_is(tmp_path):
    (layout_folder("canary", tmp_path, max_new_tokens=9) / "chat_template.jinja").write_text("<|pnc|><|noitn|>")
    transcriber = load(tmp_path, vad=False)
    assert transcriber.languages == ("en",) and tokens(transcriber.transcribe(clip())) == generated(tmp_path, clip())


def test_a_model_whose_generate_takes_the_language_is_refused(tmp_path):
    transformers.SeamlessM4Tv2Config().save_pretrained(tmp_path)
    (tmp_path / "generation_config.json").write_text('{"text_decoder_lang_to_code_id": {"eng": 5}}')
    with pytest.raises(ModelError, match="outside its processor"):
        load(tmp_path)


def test_a_model_for_another_sample_rate_is_refused(tmp_path):
    settings = layout_folder("moonshine", tmp_path) / "processor_config.json"
    edit_json(settings, feature_extractor=transformers.Wav2Vec2FeatureExtractor(sampling_rate=8000).to_dict())
    with pytest.raises(ModelError, match="8000 samples a second"):
        load(tmp_path)


@pytest.fixture
def whisper_is_unknown(monkeypatch):
    monkeypatch.delitem(FAMILIES, "whisper")


@pytest.mark.slow
def test_stock_whisper_has_its_language_detected_and_gives_generates_tokens(whisper_is_unknown):
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    transcriber = load("tiny", "base", backend="transformers", vad=False)
    clips = [sample("hello.wav"), sample("german.flac")]
    for audio, language, found in zip(clips, ("en", "de"), transcriber.transcribe_many(clips), strict=True):
        features = transformers.WhisperFeatureExtractor()(audio, sampling_rate=RATE, return_tensors="pt")
        (expected,) = model.generate(**features, language=language, task="transcribe").tolist()
        assert (found.language, tokens(found), found.warnings) == (language, expected, [])
        assert found.stats.accepted > 0


@pytest.mark.slow
def test_stock_whisper_in_int8_hears_the_words(whisper_is_unknown):
    found = load("base", "tiny", backend="transformers", precision="int8").transcribe(sample("hello.wav"))
    assert wer(sample_text("hello.wav"), found.text) == 0 and found.stats.accepted > 0
