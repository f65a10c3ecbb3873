"""Batches of token ids, as the tokenisers and collators of transformers make them."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from honesteval.core.batches import ID_KEY, find, input_ids, map_leaves

_OF_EACH_TOKEN = ("input_ids", "attention_mask", "token_type_ids", "special_tokens_mask", "labels")
_TRIED_TOKENS, _TRIED_CHARACTERS = 16, 80


def _ids_of_known(batch: Any) -> torch.Tensor | None:
    """Unless an entry is unknown: it might hold positions, which would go stale."""
    ids = find(batch, ["input_ids"])
    if not isinstance(ids, torch.Tensor) or ids.ndim != 2:
        return None

    def is_known(key: str, entry: Any) -> bool:
        if isinstance(entry, Mapping):
            return all(is_known(*pair) for pair in entry.items())
        if key in _OF_EACH_TOKEN:
            return isinstance(entry, torch.Tensor) and entry.shape == ids.shape
        return key == ID_KEY or not hasattr(entry, "shape")

    parts = batch if isinstance(batch, tuple | list) else [batch]
    return ids if all(is_known("labels", part) for part in parts) else None


def _map_tokens(function: Callable[[Any], Any], batch: Any, ids: torch.Tensor) -> Any:
    def on_tokens(entry: Any) -> Any:
        is_of_tokens = isinstance(entry, torch.Tensor) and entry.shape == ids.shape
        return function(entry) if is_of_tokens else entry

    return map_leaves(on_tokens, batch)


def padded_on_right(batch: Any) -> Any:
    """Padding on the left shifts the positions of most models, and so changes their answers."""
    ids, mask = _ids_of_known(batch), find(batch, ["attention_mask"])
    if ids is None or mask is None or mask[:, :1].all():
        return batch
    length = mask.shape[1]
    first_real = (mask != 0).byte().argmax(dim=1, keepdim=True)
    order = (torch.arange(length, device=mask.device) + first_real) % length
    return _map_tokens(lambda entry: entry.gather(1, order.to(entry.device)), batch, ids)


def first_tokens(batch: Any) -> Any:
    if (ids := _ids_of_known(batch)) is None:
        return batch
    return _map_tokens(lambda entry: entry[:, :_TRIED_TOKENS].clone(), batch, ids)


def change_later_tokens(batch: Any) -> bool:
    """In place, all but each text's first. False where the batch does not show which that is."""
    ids, mask = input_ids(batch), find(batch, ["attention_mask"])
    if not isinstance(ids, torch.Tensor) or ids.ndim != 2 or ids.is_floating_point():
        return False
    later = ids[:, 1:]
    later.copy_(torch.where(later == later.max(), later.min(), later.max()))
    return mask is None or bool(mask[:, 0].all())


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
