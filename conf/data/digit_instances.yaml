source: digit_scenes
split: test
labels: instances
