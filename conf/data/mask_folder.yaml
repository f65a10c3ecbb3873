# A folder of pictures and one of their masks, paired by name.
source: mask_folder
images: ???
masks: ???
