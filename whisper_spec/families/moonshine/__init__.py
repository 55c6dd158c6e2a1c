"""Moonshine: raw samples in, and one untimed segment a window out."""
