"""What the two regression tasks share."""
