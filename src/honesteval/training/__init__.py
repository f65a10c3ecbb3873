"""Evaluation inside a training loop."""
