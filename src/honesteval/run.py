"""`python -m honesteval.run model=... data=...`: the Hydra app."""

import sys

from honesteval.app.cli import main

if __name__ == "__main__":
    raise SystemExit(main(["run", *sys.argv[1:]]))
