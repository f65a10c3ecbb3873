source: digit_boxes
