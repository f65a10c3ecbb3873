"""A small trainer, which follows the recipes of the embedded examples."""

import argparse
import copy
import importlib
import pkgutil
from collections.abc import Sequence
from pathlib import Path

import safetensors.torch
import torch
from torch.utils.data import DataLoader

from honesteval import examples
from honesteval.engine.evaluator import Evaluator
from honesteval.examples.recipe import Recipe


def train(recipe: Recipe, path: Path) -> None:
    torch.manual_seed(recipe.seed)
    net = recipe.build()
    loader, val = (
        DataLoader(part.dataset, recipe.batch_size, shuffle=shuffle, collate_fn=part.collate)
        for part, shuffle in ((recipe.data("train"), True), (recipe.data("val"), False))
    )
    optimiser = torch.optim.AdamW(net.parameters(), weight_decay=recipe.weight_decay)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, recipe.learning_rate, total_steps=recipe.epochs * len(loader)
    )
    evaluator = Evaluator(recipe.task, step=recipe.step, intervals=False, checks=False)
    key, best = recipe.select or recipe.task.headline, None
    for _ in range(recipe.epochs):
        for batch in loader:
            optimiser.zero_grad()
            recipe.loss(net, batch).backward()
            optimiser.step()
            schedule.step()
        score = evaluator.run(net, val, split="val").metrics[key]
        if score.value is not None:
            merit = score.value if score.definition.higher_is_better else -score.value
            if best is None or merit > best:
                best, value, weights = merit, score.value, copy.deepcopy(net.state_dict())
    safetensors.torch.save_file({k: v.contiguous() for k, v in weights.items()}, path)
    print(f"{path}: {key} {value:.4f} on val")


def all_recipes() -> dict[str, Recipe]:
    found = {}
    for entry in pkgutil.iter_modules(examples.__path__):
        module = importlib.import_module(f"{examples.__name__}.{entry.name}")
        found |= getattr(module, "recipes", dict)()
    return found


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m honesteval.train", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="all of them, unless named")
    parser.add_argument("--out", type=Path, default=Path("outputs/checkpoints"), metavar="DIR")
    args = parser.parse_args(argv)
    recipes = all_recipes()
    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.names or recipes:
        train(recipes[name], args.out / f"{name}.safetensors")
    return 0
