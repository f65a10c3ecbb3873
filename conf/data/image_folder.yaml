# A folder with a folder of pictures for each class.
source: image_folder
path: ???
