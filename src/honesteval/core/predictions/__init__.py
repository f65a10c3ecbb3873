"""Saved predictions: their sets and shards, and the hashes that identify samples."""
