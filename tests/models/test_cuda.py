import numpy as np
import pytest
import torch

from tests.support.speech import sample, sample_text, tokens, wer
from whisper_spec import Transcriber

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def test_float32_on_cuda_gives_the_cpus_tokens():
    audio = sample("lighthouse.mp3")
    on_cpu, on_cuda = (
        Transcriber("tiny", None, device=d, precision="float32").transcribe(audio) for d in ("cpu", "cuda")
    )
    assert tokens(on_cuda) == tokens(on_cpu)


@pytest.mark.parametrize("precision", ["auto", "bfloat16", "float32"])
def test_drafted_batches_are_right_on_cuda(precision):
    transcriber = Transcriber("tiny", "tiny", "always", precision=precision, draft_window=24, batch_size=3)
    transcript = transcriber.transcribe(np.tile(sample("lighthouse.mp3"), 3))
    assert (transcript.stats.device, transcript.stats.precision) == ("cuda", precision.replace("auto", "float16"))
    assert 0 < transcript.stats.accepted < transcript.stats.drafted
    assert wer(sample_text("lighthouse.mp3") * 3, transcript.text) < 0.1


def test_sampling_on_cuda_is_the_same_drafted_and_plain():
    transcriber = Transcriber("tiny", "tiny", precision="float32", temperature=0.6, fallback=False)
    drafted, plain = (transcriber.transcribe(sample("weather.flac"), speculate=mode) for mode in ("always", "never"))
    assert tokens(drafted) == tokens(plain)
    assert drafted.stats.accepted > 0
