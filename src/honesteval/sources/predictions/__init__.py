"""Prediction files made elsewhere: which column is what, and what `score` is to be given."""
