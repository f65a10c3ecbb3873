"""Several labels a sample, each present or not."""
