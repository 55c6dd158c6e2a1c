"""Reading audio, finding speech, cutting windows, and log-mel features."""
