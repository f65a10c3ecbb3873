"""Multiple choice, by the log-likelihood of each choice."""
