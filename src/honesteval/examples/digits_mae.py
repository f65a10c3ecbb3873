"""A small masked autoencoder for the digits. Its `encoder` is what the probe example probes."""

import torch
from torch import nn

from honesteval.examples import CHECKPOINTS, digits
from honesteval.examples.recipe import Recipe
from honesteval.sources.parts import ModelParts
from honesteval.tasks.reconstruction.task import Reconstruction


class MaskedAutoencoder(nn.Module):
    """Hides some of an image's sixteen 2 x 2 patches, and fills them in."""

    def __init__(self, hidden_patches: int = 6) -> None:
        super().__init__()
        self.hidden_patches = hidden_patches
        self.encoder = nn.Sequential(
            nn.Flatten(), nn.Linear(128, 96), nn.GELU(), nn.Linear(96, 32), nn.GELU()
        )
        self.decoder = nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 64))

    def forward(self, images: torch.Tensor) -> dict[str, torch.Tensor]:
        patches = torch.rand(len(images), 16, device=images.device).argsort() < self.hidden_patches
        mask = patches.reshape(-1, 1, 4, 4).repeat_interleave(2, -1).repeat_interleave(2, -2)
        code = self.encoder(torch.cat([images * ~mask, mask], dim=1))
        return {"reconstruction": self.decoder(code).reshape(images.shape), "mask": mask}


def masked_error(net: nn.Module, batch: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
    output = net(batch[0])
    return (output["reconstruction"] - batch[0])[output["mask"]].square().mean()


def model(hidden_patches: int = 6) -> ModelParts:
    return ModelParts(MaskedAutoencoder(hidden_patches), CHECKPOINTS / "digits_mae.safetensors")


def recipes() -> dict[str, Recipe]:
    recipe = Recipe(MaskedAutoencoder, digits.data, Reconstruction(), masked_error, epochs=60)
    return {"digits_mae": recipe}
