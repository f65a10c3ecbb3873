"""Intervals and paired comparison, from weights on the units."""
