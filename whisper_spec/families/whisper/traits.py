"""What a Whisper checkpoint's small files say of it."""

from functools import cached_property
from typing import Any

from whisper_spec.checkpoints.catalog import is_english_model, stock_name_in
from whisper_spec.checkpoints.checkpoint import Checkpoint, Shape
from whisper_spec.errors import ModelError
from whisper_spec.families.whisper.vocabulary import Vocabulary
from whisper_spec.languages import language_code

_MULTILINGUAL_VOCAB = 51_865
_SUPPRESSION_LISTS = ("suppress_tokens", "begin_suppress_tokens")
_WITHOUT_PUNCTUATION = ("th", "lo", "km", "my", "bo")  # of the kinds that we know
_LANGUAGE_POSITION = 1  # in the prompt
_TRAINER_FILES = ("training_args.bin", "trainer_state.json", "adapter_config.json")


class Traits:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.label = checkpoint.label
        self.shape = Shape.of(checkpoint)
        self.generation = self._read_generation()
        self.multilingual = bool(self.generation.get("is_multilingual", self.shape.vocab_size >= _MULTILINGUAL_VOCAB))

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.checkpoint.tokenizer, self.generation, self.shape.vocab_size, self.multilingual)

    def _read_generation(self) -> dict[str, Any]:
        """Older checkpoints keep their generation settings in config.json."""
        generation = self.checkpoint.generation_config
        if generation is None:
            generation = self.checkpoint.config | {"_from_model_config": True}
        for name in _SUPPRESSION_LISTS:
            if generation.get(name) is None:
                generation[name] = self.checkpoint.config.get(name)
            tokens = generation[name] or []
            if not isinstance(tokens, list) or not all(isinstance(token, int) for token in tokens):
                raise ModelError(f"{self.label}'s {name} is not a list of token ids. Correct it, or leave it out.")
        return generation

    @cached_property
    def origin(self) -> str | None:
        """The stock model that this is or was tuned from, as far as its name or its config.json tells."""
        if self.checkpoint.name.stock_name:
            return self.checkpoint.name.stock_name
        own_name = self.checkpoint.name.hub_id or str(self.checkpoint.source.resolve())
        loaded_from = str(self.checkpoint.config.get("_name_or_path"))
        return stock_name_in(own_name) or stock_name_in(loaded_from)

    @cached_property
    def english_only(self) -> bool:
        """By its vocabulary, or as a distil-Whisper that shows no sign of having been taught another language."""
        if not self.multilingual:
            return True
        if not is_english_model(self.origin):
            return False
        is_published_anew = self.checkpoint.name.hub_id is not None and self.checkpoint.name.stock_name is None
        was_trained = any((self.checkpoint.source / name).exists() for name in _TRAINER_FILES)
        return not is_published_anew and not was_trained and self.tuned_language in (None, "en")

    def punctuates(self, language: str | None) -> bool:
        """A fine-tuned model may have been taught not to."""
        return bool(self.checkpoint.name.stock_name) and language not in _WITHOUT_PUNCTUATION

    @property
    def encoder_sizes(self) -> tuple[int, int, int]:
        return self.shape.d_model, self.shape.encoder_layers, self.shape.num_mel_bins

    @property
    def is_turbo(self) -> bool:
        return (self.shape.encoder_layers, self.shape.decoder_layers, self.shape.num_mel_bins) == (32, 4, 128)

    @cached_property
    def tuned_language(self) -> str | None:
        """The language to use when none is asked for, in a model with the multilingual vocabulary.
        As in transformers, `language` or `task` overrides the older `forced_decoder_ids`."""
        name = self.generation.get("language")
        if isinstance(name, str):
            return language_code(name.strip("<|>"))
        if self.generation.get("task"):
            return None
        forced_ids = self.generation.get("forced_decoder_ids")
        if forced_ids is not None and not self.generation.get("_from_model_config"):
            return self._forced_language(forced_ids)
        language = self._forced_language(forced_ids or self.checkpoint.config.get("forced_decoder_ids"))
        # The stock models' config.json forces English, and fine-tunes in any language inherit that.
        return None if language == "en" else language

    def _forced_language(self, forced_ids: Any) -> str | None:
        try:
            forced_token = dict(forced_ids or ()).get(_LANGUAGE_POSITION)
        except (TypeError, ValueError):
            raise ModelError(
                f"{self.label}'s forced_decoder_ids is not a list of [position, token] pairs. "
                "Correct it, or leave it out."
            ) from None
        languages = self.vocabulary.languages
        return next((code for code, token in languages.items() if token == forced_token), None)
