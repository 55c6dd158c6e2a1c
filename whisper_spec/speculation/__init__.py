"""The speculative loop. It knows nothing of Whisper, audio or files."""
