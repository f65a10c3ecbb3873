# A Hugging Face image classifier, detector or segmenter: a hub name or a folder.
source: hf_image
repo: ???
