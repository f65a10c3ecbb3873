"""The table of a paper: methods as rows, data sets and metrics as columns."""
