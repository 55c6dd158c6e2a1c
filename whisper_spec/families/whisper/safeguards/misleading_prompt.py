"""Whisper takes a prompt for what was just said: it skips speech that repeats the prompt, and may finish the prompt's
sentence. An attempt without the prompt shows both."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from whisper_spec.families.whisper.row import WhisperRow
from whisper_spec.families.whisper.safeguards.safeguard import Confirming, NewRow, Safeguard
from whisper_spec.families.whisper.segments import split_words
from whisper_spec.families.whisper.vocabulary import Vocabulary

_OPENING_TOKENS = 6
_ECHO_TOKENS = 4
_EDGE_LETTERS = 4  # lost or added at the start, where the prompt meets the speech
_INNER_LETTERS = 14  # elsewhere; a name that the prompt respells differs by less
_QUOTED_LETTERS = 8  # lost where the prompt's words stand in for speech of twice their length
_LETTERS_A_DIGIT = 4


class MisleadingPrompt(Safeguard):
    def confirm(self, first: WhisperRow, new_row: NewRow) -> Confirming:
        context = self.window.request.context
        if not context:
            return first
        prompted_text = self.vocabulary.text_tokens(first.generated)
        unprompted = new_row(first.temperature)
        unprompted.opening_to_confirm = _opening_to_confirm(prompted_text, context)
        yield unprompted

        unprompted_text = self.vocabulary.text_tokens(unprompted.generated)
        if unprompted.has_end_token and was_misled(prompted_text, unprompted_text, context, self.vocabulary):
            return unprompted
        return first


def _opening_to_confirm(prompted: Sequence[int], prompt: Sequence[int]) -> list[int]:
    """If the attempt without the prompt starts with these text tokens too, it is stopped there, to save time.
    There are none if the text quotes the prompt, since only a whole attempt can then tell."""
    if len(prompted) < _OPENING_TOKENS or _runs(prompted) & _runs(prompt):
        return []
    return list(prompted[:_OPENING_TOKENS])


def was_misled(prompted: list[int], unprompted: list[int], prompt: list[int], vocabulary: Vocabulary) -> bool:
    """Whether the prompted text lacks a passage of the other, or adds one from the prompt. All are text tokens."""
    plain_words, words = _words(unprompted, vocabulary), _words(prompted, vocabulary)
    prompt_words = set(_words(prompt, vocabulary))
    differences = SequenceMatcher(None, plain_words, words, autojunk=False).get_opcodes()
    for kind, plain_start, plain_end, start, end in differences:
        from_prompt = [word for word in words[start:end] if word in prompt_words]
        plain_length = _spoken_length(plain_words[plain_start:plain_end])
        lost = plain_length - _spoken_length(words[start:end])
        leaked = _spoken_length(from_prompt) - plain_length
        is_opening = plain_start == start == 0 and kind != "replace"
        if max(lost, leaked) >= (_EDGE_LETTERS if is_opening else _INNER_LETTERS):
            return True
        is_quotation = len(from_prompt) == end - start
        if is_quotation and lost >= max(_QUOTED_LETTERS, plain_length / 2):
            return True
    return False


def _runs(tokens: Sequence[int]) -> set[tuple[int, ...]]:
    return {tuple(tokens[end - _ECHO_TOKENS : end]) for end in range(_ECHO_TOKENS, len(tokens) + 1)}


def _words(tokens: list[int], vocabulary: Vocabulary) -> list[str]:
    return [word.spelling for word in split_words(tokens, vocabulary)]


def _spoken_length(words: list[str]) -> int:
    """In letters. UTF-8 gives about the right weight to a character that is a whole syllable."""
    text = "".join(words)
    return len(text.encode()) + (_LETTERS_A_DIGIT - 1) * sum(map(str.isdigit, text))
