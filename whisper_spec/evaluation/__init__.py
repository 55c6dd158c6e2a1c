"""Accuracy, latency and exactness on a set of recordings."""
