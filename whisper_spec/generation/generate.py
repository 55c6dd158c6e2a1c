"""speculative_generate: the loop over stock transformers models."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from whisper_spec.backends.transformers.stock_runner import StockRunner, takes_uneven_rows
from whisper_spec.errors import ModelError, OptionError
from whisper_spec.speculation.length import DraftLength
from whisper_spec.speculation.loop import decode
from whisper_spec.speculation.proposers import ModelProposer
from whisper_spec.speculation.row import Row

_GREEDY = {"num_beams": 1, "do_sample": False}
# These need a processor with state or one bound to the whole batch, or outputs other than tokens.
_UNSUPPORTED = (
    "assistant_model streamer stopping_criteria stop_strings max_time prefix_allowed_tokens_fn guidance_scale "
    "encoder_repetition_penalty encoder_no_repeat_ngram_size watermarking_config return_dict_in_generate cache "
    "return_token_timestamps return_segments temperature no_speech_threshold decoder_attention_mask encoder_outputs"
)


def speculative_generate(
    target: Any, draft: Any, inputs: Tensor | Mapping[str, Tensor] | None = None, **options: Any
) -> Tensor:
    """What `target.generate` returns with greedy search, with `draft` proposing the tokens.

    Args:
        target: A Whisper, Moonshine, T5 or T5Gemma model for conditional generation.
        draft: A smaller one with the same tokeniser and inputs, or None for plain decoding.
        inputs: The encoder's input, or what a processor or tokeniser returned.
        **options: As for `generate`, such as `max_new_tokens`, `attention_mask`, or Whisper's `language`.

    Returns:
        (rows, length) token ids, from the decoder's prompt on, padded at the end. Whisper decodes one window,
        as with `force_unique_generate_call=True`.
    """
    return generate_rows(target, draft, inputs, options)[0]


def generate_rows(
    target: Any, draft: Any, inputs: Tensor | Mapping[str, Tensor] | None, options: Mapping[str, Any]
) -> tuple[Tensor, list[Row]]:
    """`generate` prepares the prompt, the encoder's output and the token rules, and calls us in place of its loop."""
    models = [target] if draft is None else [target, draft]
    batched = all([takes_uneven_rows(model) for model in models])  # noqa: C419 (each must be checked)
    name = target.main_input_name
    options = {**options, **(inputs if isinstance(inputs, Mapping) else {} if inputs is None else {name: inputs})}
    _check(target, draft, options)
    if target.config.model_type == "whisper":
        options["force_unique_generate_call"] = True
    rows: list[Row] = []

    def loop(
        model: Any, input_ids: Tensor, logits_processor: Callable[..., Tensor], generation_config: Any, **given: Any
    ) -> Tensor:
        ends = generation_config.eos_token_id
        end_tokens = frozenset(() if ends is None else torch.tensor(ends).view(-1).tolist())
        max_length, vocab_size = generation_config.max_length, target.get_output_embeddings().weight.shape[0]
        mask = options.get("attention_mask", given.get("attention_mask"))
        encoded = [given["encoder_outputs"], *(_encode(other, options[name], mask) for other in models[1:])]
        for part in [slice(None)] if batched else [slice(i, i + 1) for i in range(len(input_ids))]:
            own = [Row(index, prompt, max_length, end_tokens) for index, prompt in enumerate(input_ids[part].tolist())]
            runners = [
                StockRunner(
                    each, _rows_of(output, mask, part, each), logits_processor, len(own), max_length, vocab_size
                )
                for each, output in zip(models, encoded, strict=True)
            ]
            decode(runners[0], None if draft is None else ModelProposer(runners[1], DraftLength()), own)
            rows.extend(own)
        padding = generation_config.pad_token_id
        sequences = [input_ids.new_tensor(row.tokens) for row in rows]
        return pad_sequence(
            sequences, batch_first=True, padding_value=min(end_tokens, default=0) if padding is None else padding
        )

    return target.generate(**options | _GREEDY, custom_generate=loop), rows


def _check(target: Any, draft: Any, options: Mapping[str, Any]) -> None:
    if target.main_input_name not in options:
        raise OptionError(f"Give the encoder's input, {target.main_input_name}.")
    config = options.get("generation_config")
    settings = {**(config.to_dict() if config else {}), **options}
    if any(settings.get(name) not in (None, value) for name, value in (_GREEDY | {"num_return_sequences": 1}).items()):
        raise OptionError("speculative_generate is greedy. Leave out num_beams, do_sample and num_return_sequences.")
    for name in _UNSUPPORTED.split():
        if isinstance(value := settings.get(name), Tensor) or value:
            raise OptionError(f"speculative_generate does not support {name}. Leave it out, or use generate.")
    if (
        target.config.model_type == "whisper"
        and options["input_features"].shape[-1] != 2 * target.config.max_source_positions
    ):
        raise OptionError("speculative_generate takes one padded 30 s window for Whisper. For more, use Transcriber.")
    if draft is not None:
        form = ("model_type", "num_mel_bins", *(["vocab_size"] if target.config.model_type == "whisper" else []))
        if differing := [key for key in form if getattr(draft.config, key, None) != getattr(target.config, key, None)]:
            raise ModelError(
                f"The draft's {differing[0]} is not the target's. Give a smaller model of the same family."
            )


def _encode(model: Any, source: Tensor, mask: Tensor | None) -> Any:
    source = source.to(model.device, model.dtype if source.is_floating_point() else source.dtype)
    return model.get_encoder()(source, attention_mask=None if mask is None else mask.to(model.device))


def _rows_of(encoded: Any, mask: Tensor | None, part: slice, model: Any) -> dict[str, Any]:
    """What a decoder needs of the encoder, for some rows."""
    tensors = {key: value[part] for key, value in encoded.items() if isinstance(value, Tensor)}
    return {
        "encoder_outputs": type(encoded)(**tensors),
        "attention_mask": None if mask is None else mask[part].to(model.device),
    }
