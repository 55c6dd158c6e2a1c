"""`speculative_generate`: the loop as a drop-in for transformers' `generate`."""
