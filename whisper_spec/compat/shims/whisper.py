"""What `import whisper` finds under `whisper-spec run`."""

import sys
from importlib.util import find_spec

if not find_spec("whisper_spec"):
    sys.exit(f"error: {sys.executable} lacks whisper-spec. Install the program in the same environment as it.")

from whisper_spec.compat.shims import stand_in_for

stand_in_for(__name__)
