"""Decoding in steps of fixed shape that never wait for the host, so that CUDA can replay them as graphs."""
