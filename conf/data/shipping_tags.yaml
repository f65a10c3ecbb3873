source: shipping_tags
split: test
