"""Keeping the user's source with a run, and holding a rerun to the old numbers."""
