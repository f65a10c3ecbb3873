"""A classifier's prediction files: their classes, labels and score columns."""
