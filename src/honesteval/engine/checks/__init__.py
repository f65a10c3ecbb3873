"""Checks that need the live model or its checkpoint."""
