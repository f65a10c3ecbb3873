"""A file a task, named as the task is: its fields, how it reads a batch, its metrics."""
