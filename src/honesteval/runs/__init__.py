"""From saved predictions to a result, and the life of a run folder. It needs no model."""
