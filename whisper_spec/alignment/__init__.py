"""Timing a user's text, by matching it with a transcript of the recording. `run.py` is the way in."""
