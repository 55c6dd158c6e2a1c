"""Transcripts as text in each output format."""
