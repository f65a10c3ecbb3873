"""A tag for each word: named entities, chunks and parts of speech."""
