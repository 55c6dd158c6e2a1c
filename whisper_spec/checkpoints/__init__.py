"""Models on disk and on the hub: their names, files, pairing and packed weights."""
