"""Transcribing into a folder, in a way that survives being stopped, repeated and shared."""
