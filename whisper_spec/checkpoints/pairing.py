"""What a target can be asked to do, and which draft can serve it, as far as names tell: before any download."""

from whisper_spec.checkpoints.catalog import ModelName, is_english_model
from whisper_spec.errors import ModelError, OptionError
from whisper_spec.options import DecodeOptions


def check_names(target: ModelName, draft: ModelName | None, options: DecodeOptions) -> None:
    check_abilities(target.label, is_english_model(target.stock_name), target.is_turbo, options)
    if draft:
        check_vocabularies(draft.label, draft.english_only, target.label, target.english_only)


def check_vocabularies(draft: str, draft_english: bool | None, target: str, target_english: bool | None) -> None:
    if None in (draft_english, target_english) or draft_english == target_english:
        return
    kind, instead = ("English-only", "tiny") if draft_english else ("multilingual", "tiny.en")
    raise ModelError(
        f"{draft} uses the {kind} vocabulary and cannot draft for {target}. Use --draft {instead} or none."
    )


def check_abilities(label: str, english_only: bool, turbo: bool, options: DecodeOptions) -> None:
    if options.task == "translate" and (english_only or turbo):
        reason = "knows only English" if english_only else "was not trained to translate"
        raise OptionError(f"{label} {reason}, so it cannot translate. Use --model small, medium or large-v3.")
    if english_only and options.languages and "en" not in options.languages:
        raise OptionError(
            f"{label} knows only English, not {options.language}. Use a multilingual model, such as small."
        )
