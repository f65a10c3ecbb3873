"""Multi-label models through the app. Targets meet the model's outputs by name."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import codes, values
from sklearn.metrics import average_precision_score
from sources.tiny_transformers import TEXTS, alone, bert, save, transformers

import honesteval as he
from honesteval.sources.data.text import text_table
from honesteval.sources.parts import ForTask, ModelParts

NAMES, OTHER_ORDER = ["joy", "fear", "anger"], ["anger", "joy", "fear"]
Y = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (len(TEXTS), 3)), columns=NAMES)
SETS = pd.DataFrame({"labels": [";".join(row.index[row > 0]) for _, row in Y.iterrows()]})
UNNAMED = {"problem_type": "multi_label_classification"}
NAMED = {**UNNAMED, "id2label": dict(enumerate(NAMES))}
TEXT = ("model=hf_text", "model.repo=m", "data=text_table", "data.path=t.csv")


@pytest.fixture
def run(cli):
    """Gives the result, or the message of a refusal."""
    folders = (f"run{i}" for i in itertools.count())

    def evaluate(*overrides, table=None, evaluator="multilabel"):
        if table is not None:
            table.assign(text=TEXTS).to_csv("t.csv", index=False)
            overrides = (*TEXT, "evaluator.checks=false", *overrides)
        out = next(folders)
        here = ["tracking=none", "evaluator.intervals=false", f"hydra.run.dir={out}"]
        outcome = cli("run", f"evaluator={evaluator}", *here, *overrides)
        assert outcome.status in (0, 2), outcome.err
        return he.load(out) if outcome.status == 0 else outcome.err

    return evaluate


def assert_scores(result, logits, targets=Y, is_doubted=False):
    assert not isinstance(result, str), result
    assert values(result)["ml/mAP"] == pytest.approx(average_precision_score(targets, logits))
    assert result.predictions()["targets"].tolist() == targets.to_numpy().tolist()
    assert ("ambiguous-classes" in codes(result)) == is_doubted


@pytest.mark.parametrize(
    ("table", "keys"),
    [
        (Y[OTHER_ORDER].assign(unclear=0), {}),
        (Y, {"label_column": tuple(OTHER_ORDER)}),
        (Y[OTHER_ORDER].add_prefix("e_"), {"label_column": "e_*"}),
        (Y.add_prefix("my").iloc[:, ::-1], {"class_names": ["myjoy", "myfear", "myanger"]}),
        (SETS, {}),
        (pd.DataFrame({"labels": [np.flatnonzero(row).tolist() for row in Y.to_numpy()]}), {}),
    ],
)
def test_a_table_is_put_in_the_order_of_the_model(tmp_path, table, keys):
    table.assign(text=TEXTS).to_csv(path := tmp_path / "t.csv", index=False)
    parts = text_table(
        str(path), ModelParts(None, labels=NAMES), task=ForTask("multilabel", "labels"), **keys
    )
    assert parts.dataset == list(zip(TEXTS, Y.to_numpy().tolist(), strict=True))


def test_a_text_model_with_a_calibration_table(run):
    logits = alone(save(bert(**NAMED)))
    Y.iloc[:, ::-1].assign(text=[f"w29 {text}" for text in TEXTS]).to_csv("c.csv", index=False)
    keys = ["data.calibration.path=c.csv", "evaluator.post_processing=threshold"]
    assert_scores(result := run(*keys, table=Y[OTHER_ORDER]), logits)
    assert result.predictions("calibration")["targets"].tolist() == Y.to_numpy().tolist()


def test_names_in_another_order_than_the_models_are_doubted(run):
    logits = alone(save(bert(**NAMED)))
    declared = run("data.class_names=[anger,joy,fear]", table=Y)
    assert_scores(declared, logits, Y[OTHER_ORDER], is_doubted=True)
    assert_scores(run("evaluator.label_names=[anger,joy,fear]", table=Y), logits, is_doubted=True)
    assert "has no column for 'anger'" in run(table=Y[NAMES[:2]])
    assert "keep_classes needs one class a sample" in run("data.keep_classes=[joy]", table=Y)


def test_a_model_without_names_needs_the_order(run):
    logits = alone(save(bert(**UNNAMED)))
    assert "in the order of the model's outputs" in run(table=Y)
    assert "data.class_names" in run(table=SETS)
    assert_scores(run("data.label_column=[joy,fear,anger]", table=Y[OTHER_ORDER]), logits)
    assert_scores(run("data.label_column=e_*", table=Y.add_prefix("e_")), logits, is_doubted=True)


def test_unknown_cells_of_a_table(run):
    save(bert(**NAMED))
    table = Y.assign(joy=[-100, *Y.joy[1:]])
    assert run("evaluator.ignore_index=-100", table=table).predictions()["targets"][0, 0] == -1
    assert "neither 0 nor 1" in run(table=table)


def test_a_head_of_the_other_kind_is_refused(run):
    save(bert(problem_type="single_label_classification"))
    assert "Use evaluator=classification" in run(table=Y)
    save(bert(**NAMED))
    for table in (Y, SETS):
        assert "Use evaluator=multilabel" in run(table=table, evaluator="classification")


def test_an_image_model_on_arrays_that_name_their_labels(run):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 4}
    config = transformers.ViTConfig(**sizes, **NAMED, intermediate_size=8, image_size=8)
    net = transformers.ViTForImageClassification(config).eval()
    net.save_pretrained("m")
    Path("m/preprocessor_config.json").write_text('{"image_processor_type": "ViTImageProcessor"}')
    x = torch.randn(len(Y), 3, 8, 8)
    np.savez("t.npz", x=x, y=Y[OTHER_ORDER], label_names=OTHER_ORDER)
    keys = ["model=hf_image", "model.repo=m", "data=arrays", "data.path=t.npz"]
    assert_scores(run(*keys), net(x).logits.detach())
    assert "Use evaluator=multilabel" in run(*keys, evaluator="classification")


def test_a_custom_model_on_arrays(run, project):
    x = np.random.default_rng(1).normal(size=Y.shape)
    np.savez("t.npz", x=x, y=Y.astype(bool))
    assert_scores(run(*project[:3], "data=arrays", "data.path=t.npz"), x)
    assert "One class a sample is Classification" in run(*project)


def test_the_example(run):
    result = run("experiment=multilabel")
    saved = result.predictions()
    expected = average_precision_score(saved["targets"], saved["logits"])
    assert values(result)["ml/mAP"] == pytest.approx(expected)
    assert "post/ml/MacroF1" in result.metrics and codes(result) == []
