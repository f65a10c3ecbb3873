"""Where models, weights, data and prediction files come from."""
