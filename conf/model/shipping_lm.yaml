source: shipping_logs
