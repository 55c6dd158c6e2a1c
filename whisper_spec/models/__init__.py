"""Finding, loading, pairing and running models."""
