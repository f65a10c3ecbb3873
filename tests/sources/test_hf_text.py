"""Tiny transformers in folders. Through the app, each text gets the answer that it gets alone."""

import itertools
import json
from pathlib import Path

import pytest
import torch
from helpers import codes
from sources.tiny_transformers import (
    COMMON,
    ENCODER,
    TEXTS,
    alone,
    bert,
    save,
    tokeniser,
    transformers,
)

import honesteval as he

OURS = {"truncated-inputs", "preprocessing", "unchecked", "batch-dependent-model"}
OURS |= {"ambiguous-weights", "ambiguous-output"}


def gpt2(**options):
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 2, "bos_token_id": 0, "eos_token_id": 2}
    config = transformers.GPT2Config(**COMMON, **sizes, **options)
    return transformers.GPT2ForSequenceClassification(config)


def xlnet():
    sizes = {"d_model": 8, "n_layer": 1, "n_head": 2, "d_inner": 8, "pad_token_id": 1}
    return transformers.XLNetForSequenceClassification(transformers.XLNetConfig(**COMMON, **sizes))


@pytest.fixture
def run(cli):
    """Gives the result, or the message of a refusal."""
    folders = (f"run{i}" for i in itertools.count())

    def evaluate(*overrides, labels=(0, 1, 2) * 4):
        rows = [f"{text},{label}\n" for text, label in zip(TEXTS, labels, strict=True)]
        Path("t.csv").write_text("text,label\n" + "".join(rows))
        out = next(folders)
        here = ["tracking=none", "evaluator.intervals=false", f"hydra.run.dir={out}"]
        data = ["data=text_table", "data.path=t.csv"]
        outcome = cli("run", "model=hf_text", "model.repo=m", *data, *here, *overrides)
        assert outcome.status in (0, 2), outcome.err
        return he.load(out) if outcome.status == 0 else outcome.err

    return evaluate


def assert_gives(result, logits, checks=()):
    assert not isinstance(result, str), result
    assert result.predictions()["logits"] == pytest.approx(logits, abs=1e-4)
    assert set(codes(result)) & OURS == set(checks)


PADDINGS = {
    "no pad token": (gpt2, {}),
    "none, and texts end in eos": (gpt2, {"template": "$A </s>"}),
    "only the tokeniser has one": (gpt2, {"pad_token": "<pad>"}),
    "they disagree": (lambda: gpt2(pad_token_id=1), {"pad_token": "</s>"}),
    "on the left": (lambda: gpt2(pad_token_id=1), {"pad_token": "<pad>", "padding_side": "left"}),
    "XLNet, without a limit": (xlnet, {"pad_token": "<pad>"}),
}


@pytest.mark.parametrize("case", PADDINGS)
def test_padding_changes_no_answer(run, case):
    build, options = PADDINGS[case]
    words = tokeniser(**options)
    net = save(build(), words)
    assert_gives(run(), alone(net, words))


def test_texts_are_cut_at_the_real_limit_and_that_is_a_check(run):
    config = transformers.RobertaConfig(**ENCODER, max_position_embeddings=10)
    net = save(transformers.RobertaForSequenceClassification(config))
    assert_gives(run(), alone(net, cut=8), ["truncated-inputs"])
    assert_gives(run("model.max_length=99"), alone(net, cut=8), ["truncated-inputs"])
    shorter = run("model.max_length=5", "data.num_workers=1", "data.batch_size=3")
    assert_gives(shorter, alone(net, cut=5), ["truncated-inputs"])
    assert codes(shorter).count("truncated-inputs") == 1


def test_a_text_that_just_fits_is_not_truncated(run):
    net = save(bert(max_position_embeddings=13))
    assert_gives(run(), alone(net))


def test_a_folder_without_a_tokeniser_is_refused_until_one_is_named(run):
    (net := bert().eval()).save_pretrained("m")
    assert "model.tokenizer" in run()
    tokeniser().save_pretrained("words")
    assert_gives(run("model.tokenizer=words"), alone(net))


def test_a_bf16_repo_runs_in_fp32(run):
    net = save(bert().bfloat16())
    result = run()
    assert_gives(result, alone(net.float()))
    assert result.provenance["model"]["dtypes"] == ["float32"]
    assert result.provenance["hardware"]["precision"] == "fp32"


def test_shards_load_as_a_repo_and_by_their_index(run):
    first = save(bert(), max_shard_size="4KB")
    second = save(bert(), folder="other", max_shard_size="4KB")
    own, other = run(), run("model.checkpoint=other/model.safetensors.index.json")
    assert_gives(own, alone(first))
    assert_gives(other, alone(second))
    hashes = [[s["sha256"] for s in r.provenance["checkpoint"]["shards"]] for r in (own, other)]
    assert len(hashes[0]) > 1 and hashes[0] != hashes[1]


@pytest.mark.parametrize("labels", [(0, 1, 2) * 4, ("good", "bad") * 6])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "BertForTokenClassification"}, "Use evaluator=token_classification"),
        ({"problem_type": "multi_label_classification"}, "Use evaluator=multilabel"),
        ({"problem_type": "regression", "num_labels": 1}, "Use evaluator=regression"),
    ],
)
def test_a_head_of_another_kind_is_refused(run, options, message, labels):
    save(bert(**options))
    assert message in run(labels=labels)


def test_the_real_ner_model_is_refused(run, hub):
    assert "token classification" in run(f"model.repo={hub('dslim/bert-base-NER')}")


@pytest.mark.parametrize("problem_type", ["regression", None])
def test_a_regression_head_runs_under_the_evaluator_that_fits(run, problem_type):
    net = save(bert(problem_type=problem_type, num_labels=1))
    result = run("evaluator=regression", labels=(alone(net)[:, 0] + 0.5).tolist())
    assert not isinstance(result, str), result
    assert result.metrics["reg/MAE"].value == pytest.approx(0.5, abs=1e-4)


def test_a_classifier_is_refused_as_a_regressor(run):
    save(bert(problem_type="single_label_classification"))
    assert "Use evaluator=classification" in run("evaluator=regression")


def test_a_checkpoint_may_have_changed_the_kind_of_head(run):
    save(bert("BertForTokenClassification"))
    torch.save((tuned := bert().eval()).state_dict(), "w.pt")
    assert_gives(run("model.checkpoint=w.pt"), alone(tuned), ["ambiguous-output"])
    save(bert("BertForMaskedLM"))
    assert_gives(run("model.checkpoint=w.pt"), alone(tuned))


def test_a_config_that_still_names_its_pretraining_is_no_obstacle(run):
    net, config = save(bert()), Path("m/config.json")
    config.write_text(config.read_text().replace("ForSequenceClassification", "ForMaskedLM"))
    assert_gives(run(), alone(net))


def test_layers_that_the_config_does_not_build_are_named(run):
    save(bert(num_hidden_layers=2))
    config = Path("m/config.json")
    config.write_text(json.dumps({**json.loads(config.read_text()), "num_hidden_layers": 1}))
    assert "ambiguous-weights" in codes(run())


def test_an_adapter_runs_only_with_a_trained_head(run):
    peft = pytest.importorskip("peft", reason="peft is not installed")
    bert("BertModel").save_pretrained("base")

    def adapted(**options):
        base = transformers.BertForSequenceClassification.from_pretrained("base")
        lora = peft.LoraConfig(target_modules=["query"], init_lora_weights=False, **options)
        return save(peft.get_peft_model(base, lora))

    adapted()
    assert "classifier.weight, which would stay random" in run()
    net = adapted(task_type="SEQ_CLS")
    result = run()
    assert_gives(result, alone(net))
    assert result.provenance["checkpoint"]["path"].endswith("adapter_model.safetensors")
