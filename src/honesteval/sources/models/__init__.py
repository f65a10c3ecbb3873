"""Networks from hubs and from users, and their checkpoints."""
