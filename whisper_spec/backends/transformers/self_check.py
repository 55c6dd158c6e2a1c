"""Whether a stock model can be rolled back. One that cannot need not raise: it may only give wrong logits."""

import copy
from collections.abc import Callable
from contextlib import suppress
from inspect import signature
from typing import Any

import torch

from whisper_spec.backends.transformers.stock_decoder import forward, precision_of, vocab_size
from whisper_spec.errors import ModelError, first_line
from whisper_spec.system.memory import is_out_of_memory

N_TOKENS = 8
# Of the logits' spread. Rounding stays far below these, and a wrong position or a stale key far above.
_FLOAT32_TOLERANCE, _ROUGH_TOLERANCE = 0.005, 0.2


def check_rollback(model: Any, name: str, encoder_arguments: dict[str, Any], new_decoder: Callable[[int], Any]) -> bool:
    """Raises unless a verifying pass, a rollback and single steps all give the logits of a pass with no cache.
    Returns whether they also do beside a row of another length, so that rows may share a batch.
    `new_decoder` takes the number of rows. Its first row has the input that `encoder_arguments` stand for."""
    if _takes_positions(model):
        with suppress(ModelError):
            _check(model, name, encoder_arguments, new_decoder, n_rows=2)
            return True
    _check(model, name, encoder_arguments, new_decoder, n_rows=1)
    return False


def _takes_positions(model: Any) -> bool:
    return not model.config.is_encoder_decoder or "decoder_position_ids" in signature(type(model).forward).parameters


def _check(model: Any, name: str, arguments: dict[str, Any], new_decoder: Callable[[int], Any], n_rows: int) -> None:
    try:
        with torch.no_grad():
            error = _relative_error(model, copy.deepcopy(arguments), new_decoder(n_rows), n_rows)
    except Exception as failure:
        if is_out_of_memory(failure):
            raise
        message = f"{name} cannot be rolled back. It fails on our cache: {first_line(failure)}. Use another model."
        raise ModelError(message) from failure
    tolerance = _FLOAT32_TOLERANCE if precision_of(model) == "float32" else _ROUGH_TOLERANCE
    if error > tolerance:  # an overflow gives NaN, and is reported when a window is decoded
        advice = "Call its eval(), so that dropout is off." if model.training else "Use another model."
        raise ModelError(
            f"{name} cannot be rolled back: a verifying pass, a rollback and single steps disagree, by {error:.0%} of "
            f"its logits' spread. {advice}"
        )


def _relative_error(model: Any, encoder_arguments: dict[str, Any], decoder: Any, n_rows: int) -> float:
    padding = getattr(model.config, "pad_token_id", None)  # some models give it no position
    tokens = [token % vocab_size(model) for token in range(3, 4 * N_TOKENS)]
    right = [token for token in tokens if token != padding][:N_TOKENS]
    wrong = right[:4] + right[:3]
    ids = torch.tensor([right], device=model.device)
    expected = forward(model, decoder_input_ids=ids, use_cache=False, **encoder_arguments).logits[0].float()

    if n_rows > 1:
        decoder.logits({1: wrong[:3]}, [1])
    found = [decoder.logits({0: right[:2]}, [2]), decoder.logits({0: wrong}, [len(wrong) - 2])[:2]]
    decoder.shorten({0: 4})
    found += [decoder.logits({0: right[:end]}, [1]) for end in range(5, N_TOKENS + 1)]
    errors = (torch.cat(found).float() - expected).square().mean(1).sqrt() / expected.std(1)
    return float(errors.max())
