"""Which draft can serve which target, and what a target can be asked to do."""

from whisper_spec.catalog import Architecture, ModelName, drafts_for, is_english_model
from whisper_spec.errors import ModelError, OptionError
from whisper_spec.models.checkpoint import Checkpoint
from whisper_spec.models.network import Shape
from whisper_spec.options import DecodeOptions


def check_vocabularies(draft: str, draft_english: bool | None, target: str, target_english: bool | None) -> None:
    if None in (draft_english, target_english) or draft_english == target_english:
        return
    kind, instead = ("English-only", "tiny") if draft_english else ("multilingual", "tiny.en")
    raise ModelError(
        f"{draft} uses the {kind} vocabulary and cannot draft for {target}. Use --draft {instead} or none."
    )


def check_pair(draft: Checkpoint, target: Checkpoint) -> None:
    check_vocabularies(draft.label, not draft.multilingual, target.label, not target.multilingual)
    same_size = draft.shape.vocab_size == target.shape.vocab_size
    if (draft.has_tokenizer or not same_size) and not draft.vocabulary.shares_text_tokens(target.vocabulary):
        raise ModelError(f"{draft.label} has another tokeniser and cannot draft for {target.label}. Use --draft none.")
    if draft.shape.max_target_positions < target.shape.max_target_positions:
        raise ModelError(
            f"{draft.label} holds fewer tokens than {target.label} and cannot draft for it. Use --draft none."
        )


def _encoder_sizes(shape: Shape) -> tuple[int, ...]:
    return shape.d_model, shape.encoder_layers, shape.num_mel_bins


def shares_encoder(draft: Checkpoint, target: Checkpoint) -> bool:
    """An encoder of the target's size costs more than any draft saves, so it is never run: the draft's decoder
    takes the target's output. That is exact for distil-Whisper, and close for a fine-tuned target."""
    if draft.has_encoder:
        return _encoder_sizes(draft.shape) == _encoder_sizes(target.shape)
    if draft.shape.d_model != target.shape.d_model:
        raise ModelError(
            f"{draft.label} holds only a decoder, made for another encoder than {target.label}'s. Use --draft tiny."
        )
    return True


def automatic_drafts(target: Checkpoint, english_transcription: bool) -> list[str]:
    """By the target's architecture, so that a fine-tuned folder gets its base model's drafts."""
    shape = target.shape
    architecture = Architecture(shape.d_model, shape.decoder_layers, shape.num_mel_bins, target.multilingual)
    return drafts_for(architecture, target.origin, english_transcription)


def _check_abilities(label: str, english_only: bool, turbo: bool, options: DecodeOptions) -> None:
    if options.task == "translate" and (english_only or turbo):
        reason = "knows only English" if english_only else "was not trained to translate"
        raise OptionError(f"{label} {reason}, so it cannot translate. Use --model small, medium or large-v3.")
    if english_only and options.languages and "en" not in options.languages:
        raise OptionError(
            f"{label} knows only English, not {options.language}. Use a multilingual model, such as small."
        )


def check_request_by_name(name: ModelName, options: DecodeOptions) -> None:
    _check_abilities(name.label, is_english_model(name.stock_name), name.is_turbo, options)


def check_request(target: Checkpoint, options: DecodeOptions) -> None:
    _check_abilities(target.label, target.english_only, target.is_turbo, options)
    for code in options.languages if target.multilingual else ():
        if code not in target.vocabulary.languages:
            raise OptionError(f"{target.label} has no token for the language {code}. Use --model large-v3.")
