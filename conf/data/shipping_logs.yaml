source: shipping_logs
split: test
