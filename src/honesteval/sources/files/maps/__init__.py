"""Maps with a file each, such as masks: reading them, pairing them and renumbering labels."""
