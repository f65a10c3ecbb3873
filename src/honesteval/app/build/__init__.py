"""From a job's config to its model, loaders and task."""
