# Answers with a Laplace distribution for each pixel.
source: depth
