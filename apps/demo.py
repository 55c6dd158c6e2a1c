"""The demo as a script, for a host that runs one: python apps/demo.py [OPTIONS].

GRADIO_SERVER_NAME and GRADIO_SERVER_PORT, which such hosts set, stand in for --host and --port.
"""

import sys
from pathlib import Path

from whisper_spec.cli.main import main

if __name__ == "__main__":
    samples = Path(__file__).resolve().parents[1] / "samples"
    main(["demo", *(["--samples", str(samples)] if samples.is_dir() else []), *sys.argv[1:]])
