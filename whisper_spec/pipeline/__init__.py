"""The path of a window: from a source, through the scheduler and its batch, to the assembler."""
