"""Our network in torch, on any device, with CUDA graphs."""
