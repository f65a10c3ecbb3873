source: digits
split: test
