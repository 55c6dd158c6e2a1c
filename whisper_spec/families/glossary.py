"""The user's list of terms, for any family that takes a prompt."""

from pathlib import Path

from whisper_spec.options import DecodeOptions
from whisper_spec.system.text_file import read_text
from whisper_spec.transcript.typed_list import list_entries


def read_glossary(options: DecodeOptions) -> list[str]:
    if options.glossary is None:
        return []
    if isinstance(options.glossary, tuple):
        lines = list(options.glossary)
    else:
        lines = list(list_entries(read_text(Path(options.glossary))).values())
    # A spreadsheet leaves separators after a term, and quotes around it.
    terms = (" ".join(line.split()).strip(',;" ') for line in lines)
    return list(dict.fromkeys(filter(None, terms)))
