"""Sources of proposals, one file for each kind."""
