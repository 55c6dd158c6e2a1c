"""What a checkpoint's files, or its name, say about suppression and language."""

import json

import pytest
from tokenizers import Tokenizer

from tests.support.checkpoints import copy_checkpoint, edit_json, original
from tests.support.speech import RATE, sample
from whisper_spec import Transcriber
from whisper_spec.checkpoints.catalog import parse_model_name
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.errors import ModelError, OptionError
from whisper_spec.families.whisper.traits import Traits
from whisper_spec.families.whisper.vocabulary import Vocabulary
from whisper_spec.options import DecodeOptions

ENGLISH, DUTCH, TRANSCRIBE = 50_259, 50_271, 50_359


def traits_of(name):
    return Traits(Checkpoint(parse_model_name(name)))


def forcing(language):
    return {"forced_decoder_ids": [[1, language], [2, TRANSCRIBE]]}


def fine_tune(folder, generation, config):
    """`generation` is the whole of generation_config.json, or None for no such file."""
    copy_checkpoint("tiny", folder, **config)
    (folder / "generation_config.json").unlink()
    if generation is not None:
        (folder / "generation_config.json").write_text(json.dumps(generation))
    return traits_of(folder)


def test_the_standard_lists_are_those_that_the_stock_model_ships():
    folder = original("tiny")
    shipped = json.loads((folder / "generation_config.json").read_text())
    vocabulary = Vocabulary(Tokenizer.from_file(str(folder / "tokenizer.json")), {}, 51_865, multilingual=True)
    assert vocabulary.suppressed == shipped["suppress_tokens"]
    assert vocabulary.suppressed_first == shipped["begin_suppress_tokens"]


@pytest.mark.parametrize(
    ("generation", "in_config", "expected"),
    [([5], [7], [5]), ([], [7], []), (None, [7], [7]), (None, [], []), (None, None, "standard")],
)
def test_a_suppression_list_comes_from_the_first_file_that_gives_one(tmp_path, generation, in_config, expected):
    names = ("suppress_tokens", "begin_suppress_tokens")
    given = {} if generation is None else dict.fromkeys(names, generation)
    vocabulary = fine_tune(tmp_path / "model", given, dict.fromkeys(names, in_config)).vocabulary
    stock = traits_of("tiny").vocabulary
    lists = (stock.suppressed, stock.suppressed_first) if expected == "standard" else (expected, expected)
    assert (vocabulary.suppressed, vocabulary.suppressed_first) == lists


@pytest.mark.parametrize(
    ("generation", "config", "expected"),
    [
        (forcing(DUTCH), {}, "nl"),
        (forcing(ENGLISH), {}, "en"),
        (forcing(None), forcing(DUTCH), None),
        (forcing(DUTCH) | {"language": "french"}, {}, "fr"),
        (forcing(DUTCH) | {"task": "transcribe"}, {}, None),
        (forcing(ENGLISH) | {"_from_model_config": True}, {}, None),
        ({}, forcing(DUTCH), "nl"),
        (None, forcing(DUTCH), "nl"),
        ({}, forcing(ENGLISH), None),
        (None, forcing(ENGLISH), None),
    ],
)
def test_forced_decoder_ids_give_the_language_unless_inherited(tmp_path, generation, config, expected):
    assert fine_tune(tmp_path / "model", generation, config).tuned_language == expected


@pytest.mark.parametrize("name", ["suppress_tokens", "forced_decoder_ids"])
def test_a_malformed_setting_is_named(tmp_path, name):
    with pytest.raises(ModelError, match=f"{name} is not a list"):
        _ = fine_tune(tmp_path / "model", {name: "-1"}, {}).tuned_language


@pytest.mark.parametrize("name", ["distil-large-v2", "distil-large-v3.5", "distil-whisper/distil-large-v3"])
@pytest.mark.parametrize("options", [{"language": "de"}, {"task": "translate"}])
def test_distil_large_is_refused_other_languages_before_anything_is_fetched(monkeypatch, name, options):
    monkeypatch.setattr("whisper_spec.checkpoints.files.ModelFiles.folder", None)
    with pytest.raises(OptionError, match="knows only English"):
        Transcriber(name, None, **options)


@pytest.mark.parametrize(
    ("path", "loaded_from"),
    [
        ("distil-large-v3", ""),
        ("distil-whisper--distil-large-v2", ""),
        ("models--distil-whisper--distil-large-v3.5/snapshots/0a1b", ""),
        ("copy", "distil-whisper/distil-large-v3"),
    ],
)
def test_a_distil_large_folder_is_refused_other_languages(tmp_path, path, loaded_from):
    folder = copy_checkpoint("tiny", tmp_path / path, _name_or_path=loaded_from)
    with pytest.raises(OptionError, match="knows only English"):
        Transcriber(folder, None, language="de")


@pytest.mark.parametrize(
    "teach",
    [
        lambda folder: edit_json(folder / "generation_config.json", language="german"),
        lambda folder: (folder / "training_args.bin").touch(),
    ],
)
def test_a_fine_tune_of_distil_large_may_know_another_language(tmp_path, teach):
    folder = copy_checkpoint("tiny", tmp_path / "tuned", _name_or_path="distil-whisper/distil-large-v3")
    teach(folder)
    assert not traits_of(folder).english_only


@pytest.mark.filterwarnings("ignore::whisper_spec.WhisperSpecWarning")
def test_distil_large_uses_english_when_no_language_is_given(tmp_path):
    transcriber = Transcriber(copy_checkpoint("tiny", tmp_path / "distil-large-v3"), None, fallback=False)
    assert transcriber.transcribe(sample("german.flac")).language == "en"


@pytest.mark.filterwarnings("ignore::whisper_spec.WhisperSpecWarning")
@pytest.mark.parametrize(
    ("target", "draft", "is_short"),
    [
        ("distil-large-v2", None, True),
        ("distil-medium.en", None, True),
        ("distil-small.en", None, True),
        ("distil-large-v3", None, False),
        ("plain", "distil-small.en", False),
    ],
)
def test_the_first_distil_models_get_windows_of_15_seconds_as_targets(tmp_path, target, draft, is_short):
    draft_folder = draft and copy_checkpoint("tiny", tmp_path / draft)
    transcriber = Transcriber(copy_checkpoint("tiny", tmp_path / target), draft_folder, language="en")
    options = DecodeOptions(language="en", padding="table", max_new_tokens=4)
    *_, last = transcriber._engine.run([sample("lighthouse.mp3")[: 20 * RATE]], options, trace=True)
    longest = max(window.audio.seconds for window in last.recording.trace)
    assert (longest <= 15) == is_short
