"""Runs models and scores their predictions. It knows no task."""
