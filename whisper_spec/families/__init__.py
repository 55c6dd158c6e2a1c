"""What a model's tokens mean. To add a family, subclass `family.Family` in a folder, and list it here."""

# By the `model_type` in config.json.
FAMILIES = {
    "whisper": "whisper_spec.families.whisper.family:Whisper",
    "moonshine": "whisper_spec.families.moonshine.family:Moonshine",
}
