"""The peer benchmark: who runs, on what, and in which process."""
