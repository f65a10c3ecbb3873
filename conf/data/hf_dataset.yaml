# A Hugging Face dataset: a saved folder, Parquet files or a name on the hub.
source: hf_dataset
path: ???
