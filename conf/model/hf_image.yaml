# A Hugging Face image classifier: a hub name or a folder.
source: hf_image
repo: ???
