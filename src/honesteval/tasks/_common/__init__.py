"""What tasks of any kind share."""
