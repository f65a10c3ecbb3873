# A table with a text and a label in each row.
source: text_table
path: ???
