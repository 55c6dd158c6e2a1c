from itertools import pairwise

import librosa
import numpy as np
import pytest
import scipy.ndimage
import transformers

from tests.support.checkpoints import copy_checkpoint, edit_json
from tests.support.speech import RATE, corpus, read, sample, silence, tokens, without_stats
from whisper_spec import Transcriber
from whisper_spec.families.whisper.alignment import first_frames, median_filter

ONE_PASS = {"vad": False, "fallback": False, "timestamps": False, "language": "en", "word_timestamps": True}


def words_of(transcript):
    return [word for segment in transcript.segments for word in segment.words]


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(1, 5), (7, 40), (30, 9), (20, 300)])
def test_the_path_is_librosas_and_the_median_scipys(shape):
    cost = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    path = librosa.sequence.dtw(C=cost)[1]
    assert first_frames(cost) == [path[path[:, 0] == row, 1].min() for row in range(len(cost))]
    assert np.array_equal(median_filter(cost), scipy.ndimage.median_filter(cost, (1, 7), mode="mirror"))


def transformers_word_starts(model, audio, transcript, vocabulary):
    inputs = transformers.WhisperFeatureExtractor()(
        audio, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True
    )
    result = model.generate(
        **inputs, num_beams=1, language="en", force_unique_generate_call=True, return_token_timestamps=True
    )
    ids, ends = result["sequences"][0, 4:-1].tolist(), result["token_timestamps"][0, 3:].tolist()
    assert ids == tokens(transcript)
    offsets = [len(vocabulary.decode(ids[:i])) for i in range(len(ids))]
    word_offsets = np.cumsum([0, *(len(word.word) for word in words_of(transcript))])[:-1]
    return [ends[offsets.index(offset)] for offset in word_offsets]  # a token starts where the one before ends


@pytest.mark.slow
def test_word_starts_are_transformers_in_float32_and_float32s_in_int8(base):
    exact = Transcriber("base", None, device="cpu", precision="float32")
    model = transformers.WhisperForConditionalGeneration.from_pretrained(
        "openai/whisper-base", attn_implementation="eager"
    )
    to_theirs, to_int8 = [], []
    for audio in (sample("lighthouse.mp3")[: 26 * RATE], sample("hello.wav"), sample("weather.flac")):
        transcript, quantised = exact.transcribe(audio, **ONE_PASS), base.transcribe(audio, **ONE_PASS)
        starts = np.array([word.start for word in words_of(transcript)])
        to_theirs += list(
            starts - transformers_word_starts(model, audio, transcript, exact._engine.models.family.vocabulary)
        )
        if len(words_of(quantised)) == len(starts):
            to_int8 += list(starts - [word.start for word in words_of(quantised)])
    assert np.mean(np.abs(to_theirs) <= 0.101) >= 0.95
    assert len(to_int8) > 40 and np.mean(np.abs(to_int8) <= 0.101) >= 0.95


@pytest.mark.slow
@pytest.mark.parametrize("vad", [True, False])
def test_words_are_in_order_keep_their_punctuation_and_avoid_a_pause(base, vad):
    audio = np.concatenate([sample("hello.wav"), silence(2.5), sample("lighthouse.mp3")])
    pause = len(sample("hello.wav")) / RATE + 1.25
    transcript = base.transcribe(audio, word_timestamps=True, vad=vad)
    assert without_stats(transcript) == without_stats(
        base.transcribe(audio, word_timestamps=True, vad=vad, speculate="never", batch_size=1)
    )
    assert tokens(transcript) == tokens(base.transcribe(audio, vad=vad))
    for segment in transcript.segments:
        assert "".join(word.word for word in segment.words) == segment.text
        assert all(segment.start <= w.start <= w.end <= segment.end and 0 < w.probability <= 1 for w in segment.words)
    words = words_of(transcript)
    assert " once." in [word.word for word in words]
    assert all(a.end <= b.start for a, b in pairwise(words))
    assert all(word.end < pause - 0.8 or word.start > pause + 0.8 for word in words)


def test_a_checkpoint_with_no_alignment_heads_gets_a_default(tmp_path, tiny):
    folder = copy_checkpoint("tiny", tmp_path / "model")
    edit_json(folder / "generation_config.json", alignment_heads=None)
    found, expected = (
        words_of(t.transcribe(sample("weather.flac"), **ONE_PASS))
        for t in (Transcriber(folder, None, device="cpu"), tiny)
    )
    assert np.median([abs(a.start - b.start) for a, b in zip(found, expected, strict=True)]) < 0.2


def test_japanese_words_are_short_and_whole(base):
    transcript = base.transcribe(read(corpus("commonvoice-ja")[0]["audio"])[0], word_timestamps=True)
    words = [word.word for word in words_of(transcript)]
    assert "".join(words).strip() == transcript.text and len(words) > 10 and "\ufffd" not in transcript.text
