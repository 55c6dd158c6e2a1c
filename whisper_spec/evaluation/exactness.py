"""Whether a drafted run chose plain decoding's tokens, and how near the call was where it did not."""

import math
from typing import Any

import torch

from whisper_spec.audio.features import log_mel, power_spectrum
from whisper_spec.models.hardware import computing
from whisper_spec.models.lineup import Lineup
from whisper_spec.models.runner import WhisperRunner
from whisper_spec.pipeline.job import Traced


def _by_attempt(trace: list[Traced]) -> dict[tuple[int, int, int, float], Traced]:
    return {(t.window.first_sample, -len(t.window.samples), t.window.channel or 0, t.row.temperature): t for t in trace}


def first_difference(plain: list[Traced], drafted: list[Traced], lineup: Lineup) -> dict[str, Any] | None:
    """None if every attempt at every window has the same tokens and, in int8, the same scores."""
    ours, theirs = _by_attempt(plain), _by_attempt(drafted)
    for key in sorted(ours.keys() & theirs.keys()):
        window, row, other = ours[key].window, ours[key].row, theirs[key].row
        place = next((i for i, (a, b) in enumerate(zip(row.tokens, other.tokens, strict=False)) if a != b), None)
        if place is not None:
            encoder = lineup.target.encoder
            with computing(lineup.threads):
                runner = WhisperRunner(lineup.target.decoder, lineup.vocabulary, 1)
                mel = log_mel(power_spectrum(window.audible()), encoder.shape.num_mel_bins)
                runner.listen(0, encoder(torch.from_numpy(mel)))
                chosen, instead = runner.probe(0, row.tokens[:place])[[row.tokens[place], other.tokens[place]]].tolist()
            gap = abs(math.log(max(chosen, 1e-38) / max(instead, 1e-38)))
            return {"window_start": window.start_seconds, "token_index": place - row.prompt_length, "logit_gap": gap}
        if lineup.backend.precision == "int8" and row.logprobs != other.logprobs:
            return {"window_start": window.start_seconds, "token_index": None, "logit_gap": None}
    lone = sorted(ours.keys() ^ theirs.keys())
    return (
        {"window_start": (ours | theirs)[lone[0]].window.start_seconds, "token_index": None, "logit_gap": None}
        if lone
        else None
    )
