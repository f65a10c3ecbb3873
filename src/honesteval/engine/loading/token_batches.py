"""Batches of token ids, as the tokenisers and collators of transformers make them."""

from collections.abc import Mapping
from typing import Any

import torch

from honesteval.core.batches import ID_KEY, find

_OF_EACH_TOKEN = ("input_ids", "attention_mask", "token_type_ids", "special_tokens_mask", "labels")
_TRIED_TOKENS, _TRIED_CHARACTERS = 16, 80


def _token_entries(batch: Any) -> list[str]:
    """No entries unless all are known: another might hold positions, which would go stale."""
    if not isinstance(batch, Mapping) or not isinstance(batch.get("input_ids"), torch.Tensor):
        return []
    keys = [key for key, entry in batch.items() if hasattr(entry, "shape") and key != ID_KEY]
    shape = batch["input_ids"].shape
    are_known = all(key in _OF_EACH_TOKEN and batch[key].shape == shape for key in keys)
    return keys if are_known and len(shape) == 2 else []


def padded_on_right(batch: Any) -> Any:
    """Padding on the left shifts the positions of most models, and so changes their answers."""
    keys = _token_entries(batch)
    if "attention_mask" not in keys or batch["attention_mask"][:, :1].all():
        return batch
    mask = batch["attention_mask"] != 0
    length = mask.shape[1]
    first_real = mask.byte().argmax(dim=1, keepdim=True)
    order = (torch.arange(length, device=mask.device) + first_real) % length
    return {**batch, **{key: batch[key].gather(1, order.to(batch[key].device)) for key in keys}}


def first_tokens(batch: Any, count: int = _TRIED_TOKENS) -> Any:
    keys = _token_entries(batch)
    return {**batch, **{key: batch[key][:, :count].clone() for key in keys}} if keys else batch


def first_words(item: Any) -> Any:
    """Of an item that is still a text, with its label."""
    is_text = isinstance(item, tuple) and isinstance(item[0], str)
    return (item[0][:_TRIED_CHARACTERS], *item[1:]) if is_text else item


def at_both_ends(output: Any, batch: Any) -> Any:
    """An output for each token, at each text's first and last: the same shape under any padding."""
    mask = find(batch, ["attention_mask"])
    are_tensors = isinstance(mask, torch.Tensor) and isinstance(output, torch.Tensor)
    if not are_tensors or output.ndim != 3 or output.shape[:2] != mask.shape:
        return output
    real = (mask != 0).byte().to(output.device)
    ends = torch.stack([real.argmax(dim=1), real.shape[1] - 1 - real.flip(1).argmax(dim=1)], dim=1)
    return output[torch.arange(len(ends), device=output.device)[:, None], ends]
