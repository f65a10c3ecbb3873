"""Pure arithmetic, a family a file. The leading axis of every input is the resample."""
