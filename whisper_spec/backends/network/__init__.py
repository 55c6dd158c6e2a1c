"""Our own Whisper network, written once in operations that the kernels and torch each provide."""
