"""A stock transformers model on a RollbackCache."""
