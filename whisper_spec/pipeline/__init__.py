"""From recordings to segments: batching windows, safeguards, and putting results in order."""
