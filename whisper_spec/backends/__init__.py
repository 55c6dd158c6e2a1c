"""What runs a network. To add a back end, implement `backend.Backend` in a folder, and list it here."""

# By name, since importing one may take seconds. `auto` takes the first that can run what is asked.
BACKENDS = {
    "kernels": "whisper_spec.backends.kernels.backend:KernelBackend",
    "torch": "whisper_spec.backends.torch.backend:TorchBackend",
    "transformers": "whisper_spec.backends.transformers.backend:TransformersBackend",
}
