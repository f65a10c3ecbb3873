"""A tiny token classifier and its data, for the Hugging Face `Trainer`."""

import transformers

tags = ["O", "B-PER", "I-PER"]
sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
config = transformers.BertConfig(vocab_size=8, num_labels=len(tags), **sizes)
tagger = transformers.BertForTokenClassification(config)
train_set = val_set = [{"input_ids": [1, 2, 3, n], "labels": [0, 1, 2, 0]} for n in range(8)]
