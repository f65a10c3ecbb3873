source: shipping_tags
