"""Tables and array files as people save them."""
