"""`compute_metrics` under a real Hugging Face `Trainer`."""

import pickle
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn import metrics as sk
from sources.tiny_transformers import WORDS, bert, tokeniser, transformers

import honesteval as he
from honesteval.training import compute_metrics

pytest.importorskip("accelerate", reason="the Trainer needs accelerate")

TAGS = ("O", "B-PER", "I-PER", "B-LOC", "I-LOC")
BY_BATCH = {"batch_eval_metrics": True}
WITH_INPUTS = {"include_for_metrics": ["inputs"]}
every_mode = pytest.mark.parametrize(
    "mode",
    [{}, WITH_INPUTS, BY_BATCH, BY_BATCH | WITH_INPUTS, {"eval_do_concat_batches": False}],
    ids=lambda mode: "+".join(mode) or "plain",
)
both_modes = pytest.mark.parametrize("mode", [{}, BY_BATCH], ids=["whole", "by batch"])


@pytest.fixture(autouse=True)
def seeded_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def rows(label, n=23):
    """Of unequal lengths, so that the Trainer has to pad one batch to the next."""
    rng = np.random.default_rng(0)
    texts = [rng.integers(4, len(WORDS), rng.integers(3, 15)).tolist() for _ in range(n)]
    return [{"input_ids": ids, "labels": label(ids)} for ids in texts]


def a_class(ids):
    return ids[0] % 3


def a_tag_each(ids):
    return [-100, *(token % len(TAGS) for token in ids[1:])]


def trainer(model, data, compute, side="right", preprocess=None, collate=None, **arguments):
    words = tokeniser(pad_token="<pad>", padding_side=side)
    is_by_token = "Sequence" not in type(model).__name__
    padder = "DataCollatorForTokenClassification" if is_by_token else "DataCollatorWithPadding"
    quiet = {"report_to": "none", "disable_tqdm": True, "use_cpu": True}
    return transformers.Trainer(
        model,
        transformers.TrainingArguments("out", per_device_eval_batch_size=5, **quiet | arguments),
        data_collator=collate or getattr(transformers, padder)(words),
        train_dataset=data,
        eval_dataset=data,
        compute_metrics=compute,
        preprocess_logits_for_metrics=preprocess,
    )


def llama(kind="Llama", **options):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
    config = getattr(transformers, f"{kind}Config")(
        vocab_size=len(WORDS), initializer_range=0.5, **sizes, **heads, **options
    )
    return getattr(transformers, f"{kind}ForCausalLM")(config)


@torch.no_grad()
def each_alone(model, data):
    return [model.eval()(torch.tensor([row["input_ids"]])).logits[0] for row in data]


def nll_of_each_alone(model, data):
    logits = torch.cat([own[:-1] for own in each_alone(model, data)])
    tokens = torch.cat([torch.tensor(row["input_ids"][1:]) for row in data])
    return torch.nn.functional.cross_entropy(logits.double(), tokens).item()


def labels_of(data):
    return np.array([row["labels"] for row in data])


def argmax(logits, labels):
    return logits.argmax(-1)


def warnings_of(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call()
    return [str(own.message) for own in caught if own.category is he.EvaluationWarning]


def given(predictions, labels, inputs=None):
    return SimpleNamespace(
        predictions=np.asarray(predictions), label_ids=np.asarray(labels), inputs=inputs
    )


@every_mode
def test_classification_from_an_output_with_further_parts(mode):
    model, data = bert(), rows(a_class)
    predicted = torch.stack(each_alone(model, data)).argmax(1)
    model.config.output_hidden_states = True
    found = trainer(model, data, compute_metrics(he.Classification(3)), **mode).evaluate()
    expected = sk.f1_score(labels_of(data), predicted, average="macro")
    assert found["eval_cls/MacroF1"] == pytest.approx(expected)
    assert found["eval_cls/NLL"] == pytest.approx(found["eval_loss"], rel=1e-5)
    assert {type(value) for key, value in found.items() if "/" in key} == {float}


@both_modes
def test_regression(mode):
    model, data = bert(num_labels=1), rows(lambda ids: ids[0] / 10)
    expected = sk.mean_absolute_error(labels_of(data), torch.cat(each_alone(model, data)))
    found = trainer(model, data, compute_metrics(he.Regression()), **mode).evaluate()
    assert found["eval_reg/MAE"] == pytest.approx(expected, rel=1e-5)


@both_modes
def test_multilabel_from_logits_and_from_decisions(mode):
    model, data = bert(), rows(lambda ids: [float(token % 2) for token in ids[:3]])
    logits, compute = torch.stack(each_alone(model, data)), compute_metrics(he.MultiLabel(3))
    found = trainer(model, data, compute, **mode).evaluate()
    decided = trainer(model, data, compute, preprocess=lambda own, _: own > 0, **mode).evaluate()
    ranking = sk.average_precision_score(labels_of(data), logits)
    assert found["eval_ml/mAP"] == pytest.approx(ranking)
    assert "eval_ml/mAP" not in decided
    expected = sk.f1_score(labels_of(data), logits > 0, average="micro")
    assert found["eval_ml/MicroF1"] == decided["eval_ml/MicroF1"] == pytest.approx(expected)


@every_mode
@pytest.mark.parametrize("preprocess", [None, argmax])
def test_entities_as_seqeval_counts_them(mode, preprocess):
    seqeval = pytest.importorskip("seqeval.metrics")
    model, data = bert("BertForTokenClassification", num_labels=len(TAGS)), rows(a_tag_each)
    true = [[TAGS[tag] for tag in row["labels"][1:]] for row in data]
    predicted = [[TAGS[tag] for tag in own[1:].argmax(1)] for own in each_alone(model, data)]
    compute = compute_metrics(he.TokenClassification(TAGS))
    found = trainer(model, data, compute, preprocess=preprocess, **mode).evaluate()
    assert 0 < found["eval_ent/F1"] == pytest.approx(seqeval.f1_score(true, predicted))
    assert found["eval_tok/Acc"] == pytest.approx(seqeval.accuracy_score(true, predicted))


@every_mode
def test_perplexity_weighs_each_token_alike_at_every_evaluation(mode):
    model, data = llama(), rows(list)
    own = trainer(model, data, compute_metrics(he.LanguageModel()), **mode)
    for part in (data, data[:7]):
        expected = np.exp(nll_of_each_alone(model, part))
        assert own.evaluate(part)["eval_lm/Perplexity"] == pytest.approx(expected, rel=1e-5)


@both_modes
def test_a_mixture_of_experts_puts_a_loss_before_its_logits(mode):
    model, data = llama("Mixtral", num_local_experts=2, output_router_logits=True), rows(list)
    found = trainer(model, data, compute_metrics(he.LanguageModel()), **mode).evaluate()
    assert found["eval_lm/NLL"] == pytest.approx(nll_of_each_alone(model, data), rel=1e-5)


def test_left_padding_predicts_a_token_as_in_the_trainers_loss_unless_the_mask_is_seen():
    model, data, compute = llama(), rows(list, n=5), compute_metrics(he.LanguageModel())
    blind = trainer(model, data, compute, "left").evaluate()
    assert blind["eval_lm/NLL"] == pytest.approx(blind["eval_loss"], rel=1e-5)  # of one batch
    seeing = trainer(model, data, compute, "left", **BY_BATCH, **WITH_INPUTS).evaluate()
    assert seeing["eval_lm/NLL"] == pytest.approx(nll_of_each_alone(model, data), rel=1e-5)
    assert seeing["eval_lm/NLL"] != pytest.approx(blind["eval_lm/NLL"], rel=1e-3)


@both_modes
def test_multiple_choice(mode):
    model, rng = bert("BertForMultipleChoice").eval(), np.random.default_rng(0)
    ids, labels = torch.tensor(rng.integers(4, 30, (23, 4, 6))), rng.integers(4, size=23)
    data = [{"input_ids": own, "labels": label} for own, label in zip(ids, labels, strict=True)]
    compute, collate = compute_metrics(he.MultipleChoice()), transformers.default_data_collator
    found = trainer(model, data, compute, collate=collate, **mode).evaluate()
    expected = sk.accuracy_score(labels, model(ids).logits.argmax(1))
    assert found["eval_mc/Acc"] == pytest.approx(expected)


def test_the_trainers_padding_is_no_choice_and_no_label():
    choices = given([[-150.0, -120.0, -100.0], [-100.0, -130.0, -140.0]], [1, 0])
    assert compute_metrics(he.MultipleChoice())(choices)["mc/Acc"] == 1
    tags = given([[1, 0, -100], [3, 0, 0]], [[1, 9, -100], [3, 0, 0]])
    assert compute_metrics(he.TokenClassification(TAGS, ignore_index=9))(tags)["tok/Acc"] == 1


def test_what_an_argmax_leaves_undefined_is_left_out():
    found = compute_metrics(he.Classification(3))(given([0, 1, 2, 2], [0, 1, 2, 0]))
    assert found["cls/Acc"] == 0.75
    assert "cls/NLL" not in found
    found = compute_metrics(he.TokenClassification(TAGS))(given([[0, 0]], [[1, 0]]))
    assert found["ent/Recall"] == 0
    assert "ent/Precision" not in found


@pytest.mark.parametrize(
    ("task", "prediction"),
    [
        (he.LanguageModel(), given([[1, 2]], [[1, 2]])),
        (he.MultipleChoice(), given([1, 0], [1, 0])),
        (he.Regression(), given([0, 0], [0.5, 1.5])),
    ],
)
def test_an_argmax_is_refused_where_it_loses_what_is_needed(task, prediction):
    with pytest.raises(he.InputError, match="Leave out preprocess_logits_for_metrics"):
        compute_metrics(task)(prediction)


def test_several_labels_are_refused_and_several_predictions_doubted():
    compute, logits, labels = compute_metrics(he.Classification(2)), np.eye(2), np.arange(2)
    with pytest.raises(he.InputError, match="label_names"):
        compute(SimpleNamespace(predictions=logits, label_ids=(labels, labels)))
    heads = SimpleNamespace(predictions=(3 * logits, -logits), label_ids=labels)
    assert warnings_of(lambda: compute(heads))[0].startswith("[ambiguous-output]")


@both_modes
def test_a_check_warns_once_for_each_set(mode):
    data = rows(lambda ids: [*ids[1:], -100])
    own = trainer(llama(), data, compute_metrics(he.LanguageModel()), **mode, **WITH_INPUTS)
    (message,) = warnings_of(own.evaluate)
    assert message.startswith("[label-shift] the inputs show")
    assert not warnings_of(own.evaluate)
    assert warnings_of(lambda: own.evaluate(data[:7])) == [message]


def test_a_check_can_first_fire_later_and_a_premature_one_never():
    labels = np.random.default_rng(0).integers(9, size=(30, 10))
    compute, learnt = compute_metrics(he.LanguageModel()), 5 * np.eye(9)[labels]
    assert not warnings_of(lambda: compute(given(0 * learnt, labels)))
    assert warnings_of(lambda: compute(given(learnt, labels)))[0].startswith("[label-shift]")

    task, labels = he.Classification(3), np.arange(90) % 3
    logits = 3 * np.eye(3)[(labels + 1) % 3]
    assert he.score(task, targets=labels, logits=logits, intervals=False).checks
    assert not warnings_of(lambda: compute_metrics(task)(given(logits, labels)))


def test_a_caution_warns_once():
    compute, errors = compute_metrics(he.Regression(), intervals=True), np.geomspace(1e-6, 1e3, 40)
    prediction = given(np.arange(40) + errors, np.arange(40.0))
    assert any("reg/RMSE" in message for message in warnings_of(lambda: compute(prediction)))
    assert not warnings_of(lambda: compute(prediction))


def test_an_interrupted_evaluation_does_not_count_in_the_next():
    class Interrupt(transformers.TrainerCallback):
        steps = 0

        def on_prediction_step(self, *arguments, **named):
            self.steps += 1
            if self.steps == 3:
                raise KeyboardInterrupt

    model, data = llama(), rows(list)
    own = trainer(model, data, compute_metrics(he.LanguageModel()), **BY_BATCH)
    own.add_callback(Interrupt)
    with pytest.raises(KeyboardInterrupt):
        own.evaluate()
    with pytest.warns(he.EvaluationWarning, match="10 samples of an interrupted"):
        found = own.evaluate()
    assert found["eval_lm/NLL"] == pytest.approx(nll_of_each_alone(model, data), rel=1e-5)


def test_nor_does_one_that_was_refused():
    compute = pickle.loads(pickle.dumps(compute_metrics(he.Classification(2))))
    assert compute(given([0, 1], [1, 0]), compute_result=False) == {}
    with pytest.raises(he.InputError):
        compute(given([0, 1], [0, 7]), compute_result=False)
    assert compute(given([0, 1], [0, 1]))["cls/Acc"] == 1


def test_the_mask_of_another_process_is_not_applied():
    logits, labels = torch.randn(1, 4, 9), torch.tensor([[1, 2, 3, 4]])
    other = {"input_ids": 2 * labels, "labels": 2 * labels, "attention_mask": labels > 2}
    compute = compute_metrics(he.LanguageModel())
    assert compute(given(logits, labels, other)) == compute(given(logits, labels))


def test_a_training_logs_to_mlflow_and_selects_by_our_key(tmp_path, monkeypatch):
    import mlflow

    from honesteval.tracking import store

    store._create(tmp_path / "runs.db")
    uri = f"sqlite:///{tmp_path / 'runs.db'}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    own = trainer(
        bert(),
        rows(a_class, n=40),
        compute_metrics(he.Classification(3), intervals=True),
        report_to="mlflow",
        num_train_epochs=3,
        learning_rate=0.02,
        eval_strategy="epoch",
        save_strategy="epoch",
        metric_for_best_model="cls/NLL",
        greater_is_better=False,
    )
    try:
        own.train()
    finally:
        mlflow.end_run()
        mlflow.set_tracking_uri(None)
    client = mlflow.MlflowClient(uri)
    (run,) = client.search_runs(["0"])
    history = [row for row in own.state.log_history if "eval_loss" in row]
    ours = {key: value for key, value in history[-1].items() if "/" in key}
    assert ours.items() <= run.data.metrics.items()
    assert "eval_sc/Cov_at_5Risk" in ours
    assert ours["eval_ci_low/cls/Acc"] < ours["eval_cls/Acc"] < ours["eval_ci_high/cls/Acc"]
    curve = [point.value for point in client.get_metric_history(run.info.run_id, "eval_cls/NLL")]
    assert curve == pytest.approx([row["eval_loss"] for row in history], rel=1e-5)
    assert len(set(curve)) == 3
    assert own.state.best_metric == min(curve)
