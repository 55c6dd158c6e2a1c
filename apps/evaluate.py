"""`whisper-spec eval` as a script: python apps/evaluate.py DATA [OPTIONS]."""

import sys

from whisper_spec.cli.main import main

if __name__ == "__main__":
    main(["eval", *sys.argv[1:]])
