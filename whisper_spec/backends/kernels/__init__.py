"""The C kernels, their binding, and the torch twins that state what they compute."""
