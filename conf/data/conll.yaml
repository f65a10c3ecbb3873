# A CoNLL file: a line for each word with its tag last, and a blank line after each sentence.
source: conll
path: ???
