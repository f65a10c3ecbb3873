"""A file a command, with `configure(parser)` and `run(args)`, which returns the exit status."""
