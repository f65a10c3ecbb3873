source: digit_pairs
