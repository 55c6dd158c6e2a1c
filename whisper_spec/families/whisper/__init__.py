"""Whisper's conventions: vocabulary, prompt, token rules, languages and segments."""
