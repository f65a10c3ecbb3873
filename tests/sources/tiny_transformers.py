"""Random transformers that are made in a moment. A test that imports them may be skipped."""

import numpy as np
import pytest
import torch

transformers = pytest.importorskip("transformers", reason="the hf extra is not installed")
tokenizers = pytest.importorskip("tokenizers")

WORDS = ["<s>", "<pad>", "</s>", "<unk>", *(f"w{i}" for i in range(30))]
TEXTS = [" ".join(f"w{(i + 7 * j) % 29}" for j in range(2 + i)) for i in range(12)]
COMMON = {"vocab_size": len(WORDS), "num_labels": 3, "initializer_range": 0.5}
ENCODER = {
    **COMMON,
    "hidden_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 8,
    "pad_token_id": 1,
}


def tokeniser(template="$A", **options):
    core = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: i for i, word in enumerate(WORDS)}, "<unk>")
    )
    core.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    core.post_processor = tokenizers.processors.TemplateProcessing(
        single=template, special_tokens=[("</s>", 2)]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        unk_token="<unk>",
        eos_token="</s>",
        model_input_names=["input_ids", "attention_mask"],
        **options,
    )


def bert(kind="BertForSequenceClassification", **options):
    return getattr(transformers, kind)(transformers.BertConfig(**{**ENCODER, **options}))


def save(net, words=None, folder="m", **options):
    net.save_pretrained(folder, **options)
    (words or tokeniser(pad_token="<pad>")).save_pretrained(folder)
    return net.eval()


@torch.no_grad()
def alone(net, words=None, cut=None):
    ids = [(words or tokeniser())(text)["input_ids"][:cut] for text in TEXTS]
    return np.concatenate([net(torch.tensor([one])).logits for one in ids])
