"""What the tasks share whose unit is a whole map: an image, a volume, an event of points."""
