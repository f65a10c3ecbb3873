source: diabetes
split: test
