source: digit_boxes
split: test
