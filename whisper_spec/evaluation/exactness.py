"""Whether a drafted run chose plain decoding's tokens, and how near the call was where it did not."""

import math
from collections.abc import Sequence
from typing import Any

from whisper_spec.backends.hardware import computing
from whisper_spec.backends.interface import BatchShape
from whisper_spec.backends.runner import Runner
from whisper_spec.drafts.model_pair import ModelPair
from whisper_spec.speculation.row import Row
from whisper_spec.window import Window

_AttemptKey = tuple[int, int, int, int]


def first_difference(plain: Sequence[Window], drafted: Sequence[Window], models: ModelPair) -> dict[str, Any] | None:
    """None if every attempt at every window has the same tokens and, on the kernels, the same scores."""
    ours, theirs = _by_attempt(plain), _by_attempt(drafted)
    for key in sorted(ours.keys() & theirs.keys()):
        window, row = ours[key]
        _, other = theirs[key]
        for place, (token, instead) in enumerate(zip(row.tokens, other.tokens, strict=False)):
            if token != instead:
                gap = _logit_gap(window, row.tokens[:place], token, instead, models)
                return _difference(window, place - row.prompt_length, gap)
        if models.backend_name == "kernels" and row.logprobs != other.logprobs:
            return _difference(window)
    if unpaired := ours.keys() ^ theirs.keys():
        window, _ = (ours | theirs)[min(unpaired)]
        return _difference(window)
    return None


def _by_attempt(windows: Sequence[Window]) -> dict[_AttemptKey, tuple[Window, Row]]:
    """The keys sort by time, and a parent before its children."""
    attempts = {}
    for window in windows:
        audio = window.audio
        for number, row in enumerate(window.result.attempts):
            attempts[audio.first_sample, -len(audio.samples), audio.channel or 0, number] = window, row
    return attempts


def _difference(window: Window, token_index: int | None = None, logit_gap: float | None = None) -> dict[str, Any]:
    return {"window_start": window.audio.start_seconds, "token_index": token_index, "logit_gap": logit_gap}


def _logit_gap(window: Window, prefix: list[int], token: int, instead: int, models: ModelPair) -> float:
    family, target = models.family, models.target
    shape = BatchShape(
        n_rows=1,
        max_length=family.max_length,
        max_prompt=family.max_prompt,
        max_proposal=1,
        padding=window.request.padding,
    )
    length = family.input_length(window.audio.heard_seconds) if shape.padding != "full" else None
    with computing(models.threads):
        features = family.features(window.audio.audible(), models.backend.device)
        (states,) = target.network.encode([features(target.checkpoint, length)], shape.padding)
        runner = Runner(target.network.new_decoder(shape), family.rules)
        runner.write_cross_attention(0, states)
        chosen, other = runner.probe(0, prefix)[[token, instead]].clip(1e-38).tolist()
    return abs(math.log(chosen / other))
