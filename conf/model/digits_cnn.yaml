source: digits
architecture: cnn
