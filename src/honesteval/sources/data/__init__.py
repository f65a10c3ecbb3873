"""Datasets from arrays, pictures, text and users, and their corruptions."""
