"""RollbackCache and its layers."""
