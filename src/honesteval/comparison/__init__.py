"""Runs side by side: whether they pair, how they differ, and how that is shown."""
