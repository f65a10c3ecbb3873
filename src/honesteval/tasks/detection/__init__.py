"""Object detection with boxes or masks, scored as COCO does."""
