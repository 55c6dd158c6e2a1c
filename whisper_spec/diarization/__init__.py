"""Who speaks when, from one microphone."""
