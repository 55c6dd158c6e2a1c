"""What a model's tokens mean. A model needs a family of its own only for what the general one does not do."""

GENERAL = "whisper_spec.families.general:General"
# By the `model_type` in config.json.
FAMILIES = {"whisper": "whisper_spec.families.whisper.family:Whisper"}
