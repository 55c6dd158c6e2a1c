"""Checkpoints in other forms, each converted once into the transformers format."""
