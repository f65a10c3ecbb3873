source: digits
architecture: mlp
