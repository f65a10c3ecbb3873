"""Plumbing that knows nothing of evaluation: files, secrets, signals, seeding, tables."""
