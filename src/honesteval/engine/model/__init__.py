"""Calling a model and looking at it: the forward pass, eval mode, digests, complexity."""
