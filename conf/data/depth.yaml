source: depth
split: test
