"""`whisper-spec run` puts this folder first on a program's path, where its two modules hide the peers."""

import sys
from importlib import import_module


def stand_in_for(peer: str) -> None:
    """Gives a layer and each of its modules the peer's name too, so that no module is loaded twice."""
    if peer == "__main__":
        sys.exit("error: whisper and faster_whisper have no command here. Use whisper-spec transcribe.")
    layer = import_module(f"whisper_spec.compat.{peer}").__name__
    for name, module in list(sys.modules.items()):
        if f"{name}.".startswith(f"{layer}."):
            sys.modules[peer + name.removeprefix(layer)] = module
