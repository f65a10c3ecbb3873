"""Perplexity beside a bare loop with the model's own loss, and entity F1 beside seqeval.

python benchmarks/text.py [entities] [perplexity]
"""

import json
import statistics
import subprocess
import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits
from timing import in_turns, peak_bytes

import honesteval as he

TOKENS, TIMES_AS_FAST = 1_000_000, 3
TYPES = ("PER", "ORG", "LOC", "MISC", "DATE", "PRODUCT")
MOST_OVERHEAD = 0.05
# Each has GPT-2's vocabulary of 50,257. In the small one, the logits are nearly all of the work.
MODELS = {
    "one layer of width 64": ({"n_layer": 1, "n_embd": 64, "n_head": 2}, 256, 3),
    "distilgpt2's shape": ({"n_layer": 6}, 128, 1),
}
LENGTH, BATCH_SIZE = 256, 8


def tagged_sentences():
    """About 18 words each, a sixth of them in entities. A tenth of the tags are redrawn."""
    rng = np.random.default_rng(0)
    names = np.array(["O", *(f"{prefix}-{kind}" for kind in TYPES for prefix in "BI")])
    true = np.where(rng.random(TOKENS) < 0.11, 1 + 2 * rng.integers(len(TYPES), size=TOKENS), 0)
    goes_on = (np.roll(true, 1) > 0) & (rng.random(TOKENS) < 0.5)
    true[goes_on] = np.roll(true, 1)[goes_on] + 1
    found = np.where(rng.random(TOKENS) < 0.1, rng.permutation(true), true)
    ends = np.flatnonzero(rng.random(TOKENS - 1) < 1 / 18) + 1
    return [[own.tolist() for own in np.split(names[tags], ends)] for tags in (true, found)]


def entities():
    from seqeval.metrics import f1_score

    true, found = tagged_sentences()

    def ours():
        result = he.score(he.TokenClassification(), targets=true, predictions=found)
        return result.metrics["ent/F1"].value

    work = {"honesteval": ours, "seqeval": lambda: f1_score(true, found)}
    seconds, values = in_turns(work, 5)
    np.testing.assert_allclose(*values.values(), rtol=1e-9)
    own, peer = seconds.values()
    print(f"entities: {own:.2f} s with intervals, seqeval {peer:.2f} s; ", end="")
    print(f"{peer / own:.1f} times as fast (target {TIMES_AS_FAST})")
    return peer / own >= TIMES_AS_FAST


def one_evaluation(who, name):
    """In a process of its own, whose peak memory is then that of this evaluation."""
    import torch
    import transformers

    torch.set_num_threads(1)
    torch.manual_seed(0)
    shape, count, _ = MODELS[name]
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**shape)).eval()
    rows = [
        {"input_ids": ids, "attention_mask": torch.ones_like(ids), "labels": ids}
        for ids in torch.randint(model.config.vocab_size, (count, LENGTH))
    ]
    loader = torch.utils.data.DataLoader(rows, BATCH_SIZE)
    evaluator = he.Evaluator(he.LanguageModel()) if who == "honesteval" else None
    started = time.perf_counter()
    if evaluator is not None:
        loss = evaluator.run(model, loader).metrics["lm/NLL"].value
    else:
        with torch.inference_mode():
            loss = statistics.fmean(model(**batch).loss.item() for batch in loader)
    seconds = time.perf_counter() - started
    peak = peak_bytes() / 1e9
    print(json.dumps([loss, seconds, peak]))


def perplexity():
    def measure(who, name):
        command = [sys.executable, __file__, "--one", who, name]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    met = True
    for name, (_, count, rounds) in MODELS.items():
        turns = [[measure(who, name) for who in ("honesteval", "bare")] for _ in range(rounds)]
        (loss, seconds, peak), (bare_loss, bare_seconds, bare_peak) = np.median(turns, axis=0)
        np.testing.assert_allclose(loss, bare_loss, rtol=1e-5)
        overhead = seconds / bare_seconds - 1
        print(
            f"perplexity, {name}, {count * LENGTH:,} tokens: {seconds:.1f} s against "
            f"{bare_seconds:.1f} s, {overhead:+.1%} (limit {MOST_OVERHEAD:.0%}); "
            f"peak {peak:.2f} GB against {bare_peak:.2f} GB"
        )
        met &= overhead <= MOST_OVERHEAD and peak <= bare_peak
    return met


if __name__ == "__main__":
    with threadpool_limits(1):
        if sys.argv[1:2] == ["--one"]:
            one_evaluation(*sys.argv[2:])
        else:
            parts = {"entities": entities, "perplexity": perplexity}
            results = [parts[name]() for name in sys.argv[1:] or parts]
            raise SystemExit(not all(results))
