"""`python -m honesteval.train`: the reference trainer, which makes the shipped checkpoints."""

import sys

from honesteval.app.console import reporting
from honesteval.training.reference import main

if __name__ == "__main__":
    sys.exit(reporting(main))
