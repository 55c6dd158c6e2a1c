import pytest
from transformers.models.whisper.tokenization_whisper import LANGUAGES

from whisper_spec.errors import OptionError
from whisper_spec.languages import NAMES, language_codes


def test_languages_are_whispers_under_any_spelling():
    assert NAMES == LANGUAGES
    assert {language_codes(name) for name in ("de", "DE", "German", " de-DE", "de_AT")} == {("de",)}
    assert language_codes("de, English") == ("de", "en")
    with pytest.raises(OptionError, match="Did you mean German"):
        language_codes("Germn")
