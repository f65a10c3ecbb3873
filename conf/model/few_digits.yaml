source: few_digits
members: 1
