"""`python -m honesteval COMMAND`."""

from honesteval.app.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
