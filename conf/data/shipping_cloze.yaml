source: shipping_cloze
split: test
