# A table with a text in each row and its label, choices or tags; or a language model's text file.
source: text_table
path: ???
