"""Plumbing that every layer may use: files, memory and the garbage collector."""
