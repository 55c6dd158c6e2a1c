"""The interfaces of faster-whisper and openai-whisper, over `Transcriber`. See docs/migrating.md."""
