"""The language table of `faster_whisper.tokenizer`."""

from whisper_spec.languages import NAMES

_LANGUAGE_CODES = tuple(sorted(NAMES.keys() - {"yue"})) + ("yue",)  # noqa: RUF005 (Cantonese was added last)
