import pytest
from training.loops import evaluator, loader

import honesteval as he
from honesteval.examples import CHECKPOINTS, digits
from honesteval.sources.models.checkpoints import load_weights
from honesteval.training.reference import all_recipes, main


def evaluated(architecture, folder, split):
    net, path = digits.model(architecture).net, folder / f"digits_{architecture}.safetensors"
    load_weights(net, path)
    return evaluator().run(net, loader(split), split="test", checkpoint=path)


def test_every_shipped_checkpoint_has_a_recipe():
    recipes = all_recipes()
    stages = {f"{name}_epoch{n}" for name, recipe in recipes.items() for n in recipe.keep_epochs}
    assert {path.stem for path in CHECKPOINTS.iterdir()} == recipes.keys() | stages


@pytest.mark.parametrize("architecture", ["cnn", "mlp"])
def test_the_shipped_digits_are_good_and_pass_every_check(architecture):
    result = evaluated(architecture, CHECKPOINTS, "test")
    assert result.metrics["cls/Acc"].value > 0.95
    assert result.checks == []


def test_a_checkpoint_is_made_with_the_record_of_its_selection(tmp_path):
    assert main(["digits_mlp", "--out", str(tmp_path)]) == 0
    result = evaluated("mlp", tmp_path, "val")
    selection = result.provenance["checkpoint"]["selection"]
    assert selection["value"] == result.metrics["cls/MacroF1"].value > 0.95
    assert selection["candidates"] == digits.recipes()["digits_mlp"].epochs
    assert [check.code for check in result.checks] == ["selected-on-test"]


def test_an_unknown_recipe_is_refused():
    with pytest.raises(he.InputError, match="Did you mean 'digits_cnn'"):
        main(["digit_cnn"])
