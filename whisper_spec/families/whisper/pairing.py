"""Fitting one Whisper to another as its draft."""

from whisper_spec.checkpoints.draft_note import check_note
from whisper_spec.checkpoints.pairing import check_vocabularies
from whisper_spec.checkpoints.shape import Shape
from whisper_spec.errors import ModelError
from whisper_spec.families.family import Pairing
from whisper_spec.families.whisper.traits import Traits


def pair(draft: Traits, target: Traits) -> Pairing:
    check_vocabularies(draft.label, not draft.multilingual, target.label, not target.multilingual)
    same_size = draft.shape.vocab_size == target.shape.vocab_size
    must_compare = draft.checkpoint.has_tokenizer or not same_size
    if must_compare and not draft.vocabulary.shares_text_tokens(target.vocabulary):
        raise ModelError(f"{draft.label} has another tokeniser and cannot draft for {target.label}. Use --draft none.")
    if draft.shape.max_target_positions < target.shape.max_target_positions:
        raise ModelError(
            f"{draft.label} holds fewer tokens than {target.label} and cannot draft for it. Use --draft none."
        )
    check_note(draft.checkpoint, target.checkpoint)
    token_ids = None if same_size else target.vocabulary.ids_in(draft.vocabulary)
    return Pairing(_shares_encoder(draft, target), token_ids)


def _encoder_sizes(shape: Shape) -> tuple[int, ...]:
    return shape.d_model, shape.encoder_layers, shape.num_mel_bins


def _shares_encoder(draft: Traits, target: Traits) -> bool:
    """An encoder of the target's size costs more than any draft saves, so it is never run: the draft's decoder
    takes the target's output. That is exact for distil-Whisper, and close for a fine-tuned target."""
    if draft.checkpoint.has_encoder:
        return _encoder_sizes(draft.shape) == _encoder_sizes(target.shape)
    if draft.shape.d_model != target.shape.d_model:
        raise ModelError(
            f"{draft.label} holds only a decoder, made for another encoder than {target.label}'s. Use --draft tiny."
        )
    return True
