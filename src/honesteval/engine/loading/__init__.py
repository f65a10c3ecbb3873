"""From loaders to batches whose samples are known: ids, ranks, further sets, columns."""
