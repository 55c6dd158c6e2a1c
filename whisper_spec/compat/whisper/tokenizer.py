"""The language tables of `whisper.tokenizer`."""

from whisper_spec.compat.arguments import left_out
from whisper_spec.languages import CODES, NAMES

LANGUAGES = dict(NAMES)
TO_LANGUAGE_CODE = {name: code for name, code in CODES.items() if name not in NAMES}

get_tokenizer = left_out("get_tokenizer", "Use model.transcriber.detokenize(tokens), or transformers' WhisperTokenizer")
