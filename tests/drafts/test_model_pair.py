import httpx
import pytest

from tests.support.checkpoints import copy_checkpoint, distil_layout, edit_json, large_v3_layout, original
from tests.support.speech import sample, sample_text, tokens, wer, without_stats
from whisper_spec import Transcriber, WhisperSpecError, WhisperSpecWarning
from whisper_spec.checkpoints.catalog import HUB_IDS, TARGETS, parse_model_name
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.families.whisper.family import Whisper


def family(name, model_dir=None):
    return Whisper(Checkpoint(parse_model_name(name), model_dir))


def drafted_stats(target, draft, clip="weather.flac", **options):
    transcriber = Transcriber(target, draft, "always", "cpu", **options)
    drafted, plain = transcriber.transcribe(sample(clip)), transcriber.transcribe(sample(clip), speculate="never")
    assert tokens(drafted) == tokens(plain)
    assert drafted.stats.precision != "int8" or without_stats(drafted) == without_stats(plain)
    assert wer(sample_text(clip), drafted.text) < 0.2 and drafted.stats.drafted > 0
    return drafted.stats


@pytest.mark.slow
@pytest.mark.parametrize("decoder_only", [False, True])
def test_a_distil_layout_draft_shares_the_encoder_and_is_accepted(tmp_path, decoder_only):
    stats = drafted_stats("base", distil_layout("base", tmp_path / "draft", [0, 1, 2, 3, 5], decoder_only))
    assert stats.encoder_passes == stats.windows == 1 and stats.accepted > stats.tokens / 3


@pytest.mark.slow
def test_a_two_layer_draft_gives_the_plain_transcript(tmp_path):
    assert drafted_stats("tiny", distil_layout("tiny", tmp_path / "draft", [0, 3])).encoder_passes == 1


@pytest.mark.slow
def test_a_fine_tuned_target_lends_its_drifted_encoder(tmp_path):
    drift = lambda tensors: {k: v * 1.01 if ".encoder.layers" in k else v for k, v in tensors.items()}  # noqa: E731
    stats = drafted_stats(copy_checkpoint("tiny", tmp_path / "tuned", drift), "tiny")
    assert stats.encoder_passes == 1 and stats.accepted > 0.7 * stats.drafted


@pytest.fixture(scope="module")
def large_v3_target(tmp_path_factory):
    return large_v3_layout("base", tmp_path_factory.mktemp("large") / "target")


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_tiny_drafts_for_large_v3s_vocabulary_and_mel_bins(large_v3_target, precision):
    stats = drafted_stats(large_v3_target, "tiny", precision=precision)
    assert stats.encoder_passes == 2 and stats.accepted > stats.tokens / 2


def test_ids_are_mapped_by_token_text(tmp_path):
    wide, narrow = (family(name).vocabulary for name in (large_v3_layout("tiny", tmp_path / "v3"), "tiny"))
    ids = wide.ids_in(narrow)
    assert [ids[token] for token in wide.prompt("de", "translate", False, [7])] == narrow.prompt(
        "de", "translate", False, [7]
    )
    assert (len(ids), ids[wide.first_timestamp + 9], ids[-1]) == (51_866, narrow.first_timestamp + 9, 51_864)


def test_a_decoder_alone_is_refused_as_a_target_and_for_another_encoder(tmp_path):
    decoder = distil_layout("tiny", tmp_path / "decoder", [0, 3], decoder_only=True)
    for pair in ((decoder, None), ("base", decoder)):
        with pytest.raises(WhisperSpecError, match="only a decoder"):
            Transcriber(*pair)


def test_the_real_distil_small_drafts_for_small_en():
    try:
        original("distil-small.en"), original("small.en")
    except WhisperSpecError as error:
        pytest.skip(f"needs the real weights: {error}")
    stats = drafted_stats("small.en", "distil-small.en")
    assert stats.encoder_passes == 1 and stats.accepted > stats.tokens / 2


@pytest.mark.parametrize(
    ("width", "layers", "mels", "multilingual", "english", "expected"),
    [
        (1280, 32, 128, True, True, ["distil-large-v3.5", "distil-large-v3", "tiny"]),
        (1280, 32, 128, True, False, ["tiny"]),
        (1280, 32, 80, True, True, ["distil-large-v2", "tiny"]),
        (768, 12, 80, False, True, ["distil-small.en", "tiny.en"]),
        (768, 12, 80, True, True, ["tiny"]),
        (1280, 4, 128, True, True, ["tiny"]),
        (1280, 2, 128, True, True, []),
        (384, 4, 80, True, True, []),
    ],
)
def test_the_automatic_draft_goes_by_architecture(tmp_path, width, layers, mels, multilingual, english, expected):
    folder = copy_checkpoint("tiny", tmp_path / "own", d_model=width, decoder_layers=layers, num_mel_bins=mels)
    edit_json(folder / "config.json", _name_or_path="")
    edit_json(folder / "generation_config.json", is_multilingual=multilingual)
    target = family(folder)
    assert target.automatic_drafts("en" if english else "de", "transcribe") == expected
    assert target.automatic_drafts("en", "translate") == target.automatic_drafts("de", "transcribe")


@pytest.mark.parametrize(
    ("folder", "loaded_from", "expected"),
    [
        ("openai--whisper-large", "", ["tiny"]),
        ("tuned", "openai/whisper-large", ["tiny"]),
        ("tuned", "openai/whisper-large-v2", ["distil-large-v2", "tiny"]),
    ],
)
def test_large_v1_is_not_paired_with_large_v2s_student(tmp_path, folder, loaded_from, expected):
    path = copy_checkpoint("tiny", tmp_path / folder, d_model=1280, decoder_layers=32, _name_or_path=loaded_from)
    assert family(path).automatic_drafts("en", "transcribe") == expected


@pytest.mark.parametrize("name", TARGETS)
def test_the_listing_shows_the_drafts_that_a_target_gets(cli, tmp_path, name):
    sizes = TARGETS[name]
    shape = {"d_model": sizes.width, "decoder_layers": sizes.decoder_layers, "num_mel_bins": sizes.mel_bins}
    folder = copy_checkpoint("tiny", tmp_path / HUB_IDS[name].replace("/", "--"), **shape)
    edit_json(folder / "generation_config.json", is_multilingual=sizes.multilingual)
    drafts = family(name, tmp_path).automatic_drafts("en", "transcribe")

    listing = cli("models", "--model-dir", tmp_path)[1].replace("*", "").replace(", ", ",")
    (row,) = [line.split() for line in listing.splitlines() if line.startswith(f"{name} ")]
    assert row[1] == (",".join(drafts) or "none")


def test_a_draft_that_cannot_be_had_gives_way_to_the_next(monkeypatch, tmp_path):
    monkeypatch.setattr(
        "whisper_spec.families.whisper.family.Whisper.automatic_drafts", lambda *_: [str(tmp_path / "absent"), "tiny"]
    )
    with pytest.warns(WhisperSpecWarning, match="Going on without the draft"):
        assert Transcriber("base", speculate="always").transcribe(sample("hello.wav")).stats.draft == "tiny"


@pytest.mark.slow
def test_models_download_fills_a_folder_that_works_with_no_network(cli, tmp_path, monkeypatch):
    sources = {f"openai/whisper-{name}": original(name) for name in ("small", "tiny")}

    def hf_hub_download(hub_id, filename, local_dir, **_):
        if not (sources[hub_id] / filename).is_file():
            request = httpx.Request("HEAD", "http://localhost")
            raise httpx.HTTPStatusError("absent", request=request, response=httpx.Response(404))
        local_dir.mkdir(exist_ok=True)
        (local_dir / filename).symlink_to(sources[hub_id] / filename)
        return local_dir / filename

    monkeypatch.setattr("huggingface_hub.hf_hub_download", hf_hub_download)
    assert "small*" not in cli("models", "--model-dir", tmp_path)[1]
    assert cli("models", "download", "small", "--model-dir", tmp_path)[0] == 0
    listing = cli("models", "--model-dir", tmp_path)[1]
    assert "small*" in listing and "tiny*" in listing and "base*" not in listing

    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    assert Transcriber("tiny", None, model_dir=tmp_path).transcribe(sample("hello.wav")).text
