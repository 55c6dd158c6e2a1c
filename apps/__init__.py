"""Programs that run from a checkout. They are not in the wheel."""

import os

# The peers load ONNX Runtime and the hub's client themselves, so whisper_spec cannot do this for them.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
