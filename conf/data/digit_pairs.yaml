source: digit_pairs
split: test
