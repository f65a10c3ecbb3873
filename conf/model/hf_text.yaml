# A Hugging Face text classifier: a hub name or a folder.
source: hf_text
repo: ???
