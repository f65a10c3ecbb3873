"""Train the embedded examples from their recipes, and write their checkpoints."""

import argparse
import importlib
import pkgutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch.utils.data import DataLoader

from honesteval import examples
from honesteval._utils.files import replacing
from honesteval.core.errors import unknown
from honesteval.engine.checks.selection import SELECTION_KEY, as_metadata
from honesteval.engine.evaluator import Evaluator
from honesteval.examples.recipe import Recipe
from honesteval.training import CheckpointSaver, EvaluatorHook, Hooks


def train(recipe: Recipe, path: Path) -> dict[str, Any]:
    """Write the best epoch's weights to `path` as safetensors. Returns how they were chosen."""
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
    with tempfile.TemporaryDirectory() as folder:
        saver = CheckpointSaver(folder, save_freq=1 if recipe.keep_epochs else None)
        evaluator = Evaluator(recipe.task, step=recipe.step)
        hooks = Hooks([EvaluatorHook(evaluator, val, select=recipe.select), saver])
        for _ in range(recipe.epochs):
            for batch in loader:
                optimiser.zero_grad()
                recipe.loss(net, batch).backward()
                optimiser.step()
                schedule.step()
                hooks.after_step(net)
            hooks.after_epoch(net)
        hooks.after_train(net)
        for epoch in recipe.keep_epochs:
            _ship(Path(folder, f"epoch_{epoch}.pth"), path.with_stem(f"{path.stem}_epoch{epoch}"))
        return _ship(saver.best_path, path)


def _ship(checkpoint: Path, path: Path) -> dict[str, Any]:
    content = torch.load(checkpoint, weights_only=True)
    weights = {name: tensor.contiguous().clone() for name, tensor in content["state_dict"].items()}
    selection = content.get(SELECTION_KEY, {})
    with replacing(path) as scratch:
        metadata = as_metadata(selection) if selection else None
        scratch.write_bytes(safetensors.torch.save(weights, metadata))
    return selection


def all_recipes() -> dict[str, Recipe]:
    found: dict[str, Recipe] = {}
    for entry in pkgutil.iter_modules(examples.__path__):
        module = importlib.import_module(f"{examples.__name__}.{entry.name}")
        found |= getattr(module, "recipes", dict)()
    return found


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m honesteval.train", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all of them")
    parser.add_argument(
        "--out",
        type=Path,
        default="outputs/checkpoints",
        metavar="DIR",
        help="default: %(default)s",
    )
    args = parser.parse_args(argv)
    recipes = all_recipes()
    for name in args.names:
        if name not in recipes:
            raise unknown("recipe", name, recipes)
    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.names or recipes:
        path = args.out / f"{name}.safetensors"
        best = train(recipes[name], path)
        print(
            f"{path}: epoch {best['epoch']} of {recipes[name].epochs}, "
            f"{best['metric']} {best['value']:.4f} on {best['split']}"
        )
    return 0
