"""DynVision's file formats, read and written."""
