"""Causal language models: perplexity, and bits per byte."""
