from dataclasses import dataclass

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.utils.data import DataLoader, Subset, TensorDataset

from honesteval import InputError, temporal
from honesteval.temporal.noise import KINDS
from honesteval.temporal.stimuli import from_config

IMAGES = torch.rand(6, 3, 16, 16, generator=torch.Generator().manual_seed(0)).double() + 0.1
DATA = TensorDataset(IMAGES, torch.arange(6))


@pytest.mark.parametrize(
    ("spec", "shown", "gain"),
    [
        ({"name": "StimulusRepetition"}, "#######", 1),
        ({"name": "StimulusDuration", "intro": 2, "stim": 3}, "..###..", 1),
        ({"name": "duration", "intro_duration": 0, "stimulus_duration": 7}, "#######", 1),
        ({"name": "duration", "stim": 0}, ".......", 1),
        ({"name": "interval", "intro": 1, "stim": 2, "interval": 1}, ".##.##.", 1),
        ({"name": "contrast", "intro": 1, "stim": 2, "contrast": 0.25}, ".##....", 0.25),
        ({"name": "noise", "intro": 3, "stim": 1, "ssnr": 1}, "...#...", 1),
    ],
)
def test_each_stimulus_shows_the_image_at_its_steps_and_void_elsewhere(spec, shown, gain):
    inputs, labels = next(iter(DataLoader(from_config(DATA, {"dsteps": 7, **spec}, 0), 6)))
    assert inputs.shape == (6, 7, 3, 16, 16)
    for step, mark in enumerate(shown):
        assert torch.equal(inputs[:, step], IMAGES * gain * (mark == "#"))
        assert labels[:, step].tolist() == (list(range(6)) if mark == "#" else [-1] * 6)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"name": "duration", "dsteps": 5, "intro": 1, "stim": 5}, "takes 6 steps"),
        ({"name": "interval", "dsteps": 8, "intro": 1, "stim": 3, "interval": 2}, "takes 9 steps"),
        ({"name": "duration", "stim": 2, "stimulus_duration": 2}, "same option"),
        ({"name": "duration", "stimm": 2}, "Did you mean 'stim'"),
        ({"name": "duration", "stim": 2.5}, "stim=2.5"),
        ({"name": "noise", "ssnr": 0}, "ssnr=0"),
        ({"name": "noise", "noise_type": "pink"}, "unknown noise_type"),
        ({"name": "StimulusDurration"}, "Did you mean 'StimulusDuration'"),
        ({"name": "no_such_package.Flash"}, "cannot be imported"),
        ({"stim": 2}, "stimulus name"),
    ],
)
def test_bad_options_are_refused(spec, message):
    with pytest.raises(InputError, match=message):
        from_config(DATA, spec, 0)


@pytest.mark.parametrize(
    ("item", "message"),
    [((Image.new("L", (2, 2)), 0), "transform"), ((IMAGES[0], [0, 1]), "one class index")],
)
def test_items_that_are_no_labelled_tensor_are_refused(item, message):
    with pytest.raises(InputError, match=message):
        temporal.StimulusRepetition([item])[0]


@given(st.sampled_from(sorted(KINDS)), st.floats(0.01, 0.99), st.integers(0, 5))
def test_noise_has_the_stated_variance_for_each_sample(kind, ssnr, index):
    options = {"dsteps": 4, "stim": 2, "temporal_mode": "dynamic"}
    inputs, _ = temporal.StimulusNoise(DATA, noise_type=kind, ssnr=ssnr, **options)[index]
    wanted = IMAGES[index].var().item() * (1 - ssnr) / ssnr
    assert (inputs[1:3] - IMAGES[index]).var(dim=(1, 2, 3)).tolist() == pytest.approx([wanted] * 2)
    assert not torch.equal(inputs[1], inputs[2])
    assert not inputs[[0, 3]].any()


def noise_of(kind):
    return (temporal.StimulusNoise(DATA, noise_type=kind)[0][0][1] - IMAGES[0]).numpy()


def test_each_kind_of_noise_has_its_own_shape():
    def kurtosis(values):
        return np.mean((values - values.mean()) ** 4) / values.var() ** 2

    assert kurtosis(noise_of("gaussian")) == pytest.approx(3, abs=0.5)
    assert kurtosis(noise_of("uniform")) == pytest.approx(1.8, abs=0.2)
    specks = noise_of("salt_and_pepper")
    assert (specks > 0).mean() == (specks < 0).mean() == pytest.approx(0.05, abs=0.002)
    shot, bright = noise_of("poisson"), IMAGES[0].numpy() > 0.6
    assert shot[bright].var() > 1.5 * shot[~bright].var()
    spectra = np.abs(np.fft.fft2([noise_of("phase-scrambled"), (IMAGES[0] - IMAGES[0].mean())]))
    np.testing.assert_allclose(spectra[0], spectra[1], atol=1e-9)


def test_noise_belongs_to_the_sample_and_the_seed():
    whole = temporal.StimulusNoise(DATA)
    inputs = torch.cat([batch[0] for batch in DataLoader(whole, 4)])
    assert torch.equal(inputs[:, 1], inputs[:, 5])
    assert torch.equal(temporal.StimulusNoise(Subset(DATA, [5, 2]))[1][0], inputs[2])
    assert not torch.equal(temporal.StimulusNoise(DATA, seed=1)[2][0], inputs[2])
    twins = temporal.StimulusNoise([DATA[0], DATA[0]])
    assert not torch.equal(twins[0][0], twins[1][0])


def test_an_items_own_id_seeds_its_noise_and_is_passed_on():
    items = [{"image": IMAGES[i], "label": i, "id": f"cat{i}"} for i in range(2)]
    first, moved = temporal.StimulusNoise(items)[0], temporal.StimulusNoise(items[::-1])[1]
    assert torch.equal(first[0], moved[0])
    assert first[2] == {"id": "cat0"}


def test_a_users_subclass_is_known_by_name_and_takes_aliases():
    @dataclass(frozen=True, kw_only=True)
    class Flicker(temporal.Stimulus):
        period: int = 2

        def schedule(self):
            return [step % self.period == 0 for step in range(self.dsteps)]

    flicker = from_config(DATA, {"name": "Flicker", "n_timesteps": 5, "period": 3}, 0)
    assert flicker[4][1].tolist() == [4, -1, -1, 4, -1]
