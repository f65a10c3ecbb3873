# A Hugging Face text classifier or regressor: a hub name or a folder. See docs/models.md.
source: hf_text
repo: ???
