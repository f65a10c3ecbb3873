source: shipping_cloze
