source: digits_mae
hidden_patches: 6
