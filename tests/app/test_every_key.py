"""No config key is ignored in silence: each has an effect, a warning or a refusal."""

import dataclasses
import itertools
import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import blobs, client_of, runs_in
from sources.mask_files import write_pictures_and_masks

import honesteval as he
from honesteval.app.build import config
from honesteval.core.registry import task_class
from honesteval.report import files

CODE = """
import torch
from torch.utils.data import TensorDataset, default_collate, get_worker_info


class Net(torch.nn.Module):
    '''Its answers show the size of its batch.'''

    def __init__(self, width=3):
        super().__init__()
        self.drop, self.head = torch.nn.Dropout(0.2), torch.nn.Linear(3, width)

    def forward(self, x):
        logits = self.head(self.drop(x)) * (1 + 1e-6 * len(x))
        return {"logits": logits, "other": -logits}


class Skewed(torch.nn.Module):
    def __init__(self, stride=1):
        super().__init__()
        self.stride = stride

    def forward(self, x):
        x = x[..., :: self.stride] if self.stride > 1 else x
        return torch.distributions.Gamma(2 + x.mean(dim=1).abs(), 1.0)


class Rows(TensorDataset):
    '''Its items show whether a worker read them.'''

    def __getitem__(self, index):
        x, y = super().__getitem__(index)
        return x + (get_worker_info() is not None), y, y.clamp(max=1)


def rows(split="test", n=90):
    generator = torch.Generator().manual_seed(len(split))
    y = torch.arange(n) % 3
    data = Rows(torch.randn(n, 3, generator=generator) + 2 * torch.eye(3)[y], y)
    data.columns = {"site": torch.arange(n) % 2, "patient": torch.arange(n) // 3}
    return data


def halved(items):
    x, *rest = default_collate(items)
    return x / 2, *rest


def step(model, batch):
    return model(batch[0] / 2), batch[1]
"""
NET = "model=custom model.net._target_=keyed.Net"
OWN = f"{NET} model.checkpoint=a.pt data=custom data.dataset._target_=keyed.rows"
BINARY = f"{NET} model.net.width=2 data=arrays data.path=a.npz data.keep_classes=[0,1]"
ARRAYS = f"{NET} model.checkpoint=a.pt data=arrays data.path=a.npz"
SHIFTED = f"{ARRAYS} data.shift.path=b.npz"
FITTED = f"{ARRAYS} data.calibration.path=b.npz"
DIGITS = "data.limit=40"
SCENES = "evaluator=segmentation data.limit=4"
DIABETES = "evaluator=regression data.limit=40"
DEPTH = "evaluator=pixel_regression data.limit=2"
SKEWED = "model=custom model.net._target_=keyed.Skewed"
INSTANCES = "evaluator=instance_segmentation data.limit=4"
OBJECTS = "evaluator=detection data.limit=24"
PROBE = "experiment=probe data.limit=60 evaluator.grid=[1]"
MASKED = "experiment=reconstruction data.limit=8"
PAIRS = "experiment=multilabel data.limit=60"
TEMPORAL = (
    "evaluator=temporal model=digits_rnn_self data.limit=8 "
    "data.stimulus={name:StimulusDuration,dsteps:4,stim:2,intro:1}"
)
LAYERS = f"{TEMPORAL} evaluator.layers=[V1]"
COLOURS = "evaluator=segmentation model=custom model.net._target_=torch.nn.Identity"
MASKS = f"{COLOURS} data=mask_folder data.images=images data.masks=masks data.transform.std=1"
SAVED = f"{COLOURS} data=hf_dataset data.path=saved data.transform.std=1"
TAGS = "evaluator=token_classification data.limit=24"
TOKENS = "evaluator=language_model data.limit=4"
CHOICES = "evaluator=multiple_choice data.limit=24"
CONLL = "evaluator=token_classification data=conll data.path=notes.conll"
TABLE = "data=text_table data.path=notes.jsonl"
TAG_ROWS = f"evaluator=token_classification {TABLE} data.label_column=tags"
TEXT_ROWS = f"evaluator=language_model {TABLE}"
QUESTION_ROWS = f"evaluator=multiple_choice {TABLE} data.text_column=context"

# For each config that is changed: the changes, under what each must bring about.
CHANGES = {
    OWN: {
        "effect": """seed=1 snapshot=true model.name=m model.checkpoint=b.pt model.mc_dropout=2
            data.name=d data.revision=2 data.batch_size=7 data.num_workers=1 data.limit=30
            data.class_names=[a,b,c] data.transform.std=2 data.collate._target_=keyed.halved
            data.keep_classes=[0,1] data.groups=patient data.metadata=site
            data.sample_weight=patient data.pretrain.dataset.split=a data.train.dataset.split=a
            data.calibration.dataset.split=a data.ood.dataset.split=a data.shift.dataset.split=a
            evaluator.metrics=cls/Top2Acc evaluator.intervals=true evaluator.lead=cls/NLL
            evaluator.output_key=other evaluator.target_key=2 evaluator.previews=false
            evaluator.step=keyed.step evaluator.precision=bf16 evaluator.class_names=[a,b,c]
            evaluator.absent_classes=skip evaluator.ignore_index=1 evaluator.top_k=2
            evaluator.n_bins=3 evaluator.grouping_loss=true""",
        "check": "data.split=val",
        "warning": """data.severities=[1] evaluator.ood_criterion=energy
            evaluator.top_k=3 vars.run=1 tracking.parent=abc""",
        "refusal": """model.source=timm model.checkpoint_key=ema data.source=arrays data.n_classes=4
            data.severity=1 data.shift.split=val data.ood.split=train data.train=train
            data.collate.size=2 data.class_names=[true,false,c] data.keep_classes=[true]
            evaluator.task=probe evaluator.device=nowhere evaluator.n_classes=4
            evaluator.output=probs evaluator.ensemble=true evaluator.threshold=0.3
            evaluator.post_processing=temperature resume=nowhere analysis.nothing=1""",
    },
    f"{OWN} data.split=val": {"effect": "data.dataset.split=val"},
    f"{OWN} evaluator.n_classes=3": {"warning": "data.n_classes=4"},
    f"{OWN} evaluator.strict=true": {"warning": "evaluator.checks=false"},
    f"{OWN} vars.run=a model.checkpoint=${{vars.run}}.pt": {"effect": "vars.run=b"},
    BINARY: {
        "effect": """evaluator.positive=0 evaluator.threshold=0.3 evaluator.checks=false
            model.pretrained=true""",
        "check": "model.checkpoint_key=ema model.ignore_tensors=ema",
        "warning": "model.trust_checkpoint=true",
        "refusal": "evaluator.strict=true evaluator.positive=true",
    },
    SHIFTED: {
        "effect": """data.severity=2 data.shift.severity=2 data.shift.groups=patient
            data.shift.limit=30 data.shift.keep_classes=[0] data.shift.batch_size=7
            data.shift.transform.std=2 data.shift.collate._target_=keyed.halved""",
        "warning": """data.shift.metadata=site data.shift.name=b data.shift.revision=2
            data.shift.n_classes=3 data.shift.severities=[1] data.shift.train.path=a.npz""",
        "refusal": "data.shift.sample_weight=patient data.shift.corruptions=noise",
    },
    FITTED: {
        "effect": "evaluator.post_processing=temperature",
        "warning": "data.calibration.groups=patient data.calibration.severity=1",
    },
    f"{ARRAYS} data.ood.path=b.npz": {"effect": "evaluator.ood_criterion=entropy"},
    DIGITS: {"effect": "data.split=val data.corruptions=blur"},
    f"{DIGITS} data.corruptions=blur data.severities=[1]": {
        "effect": "data.severities=[2]",
        "warning": "data.severity=2",
    },
    SCENES: {
        "effect": """evaluator.absent_classes=zero evaluator.ignore_index=0 evaluator.n_bins=3
            evaluator.exclude_classes=[0] evaluator.metric_subsampling_rate=0.5
            evaluator.ood_labels=true evaluator.save=maps evaluator.surface=true
            evaluator.background=0""",
        "warning": """evaluator.ood_criterion=energy evaluator.spacing=[1,2] evaluator.tolerance=2
            evaluator.missed_distance=9""",
        "refusal": """evaluator.n_classes=3 evaluator.class_names=[a,b] evaluator.output=probs
            evaluator.class_axis=-1 evaluator.ensemble=true""",
    },
    MASKS: {
        "effect": "data.label_map={2:0} data.split_file=a.txt data.mask_orientation=stored",
        "refusal": "data.label_scale=2 data.image_suffix=_x data.mask_suffix=_x data.masks=images",
    },
    SAVED: {
        "effect": "data.label_map={2:0} data.label_column=other data.mask_orientation=stored",
        "refusal": """data.label_scale=2 data.box_format=xyxy data.subset=a data.image_column=mask
            data.text_column=other data.pair_column=other data.choices_column=other
            data.label_format=letter data.join=_""",
    },
    DIABETES: {
        "warning": "evaluator.ood_criterion=width data.n_classes=3 data.class_names=[a,b]",
        "refusal": "evaluator.dist_family=gamma evaluator.ensemble=true",
    },
    # Only a skewed distribution has a median of its own.
    f"{DIABETES} {SKEWED}": {"effect": "evaluator.dist_estimate=median"},
    f"{DEPTH} {SKEWED}": {"effect": "evaluator.dist_estimate=median"},
    f"{DEPTH} {SKEWED} model.net.stride=2 evaluator.resize=true": {
        "refusal": "evaluator.resize=false"
    },
    DEPTH: {
        "effect": """evaluator.pooling=pixel evaluator.min_depth=3
            evaluator.max_depth=5 evaluator.save=maps""",
        "warning": "evaluator.ood_criterion=width",
        "refusal": "evaluator.dist_family=gamma evaluator.ensemble=true",
    },
    INSTANCES: {
        "effect": """evaluator.iou_threshold=0.9 evaluator.background=1 evaluator.primary=ins/SQ
            evaluator.save=maps evaluator.absent_classes=zero""",
        "refusal": "evaluator.n_classes=3 evaluator.class_names=[a,b]",
    },
    OBJECTS: {
        "effect": """evaluator.iou_type=segm evaluator.box_format=xywh
            evaluator.max_detections=[5] evaluator.class_names=[a,b,c,d,e,f,g,h,i,j]""",
    },
    PROBE: {
        "effect": """evaluator.absent_classes=skip evaluator.ignore_index=0
            evaluator.grid=[0.001]""",
        "warning": "evaluator.pooling=first evaluator.feature_axis=1 evaluator.max_points=3",
        "refusal": "evaluator.n_classes=3 evaluator.class_names=[a,b] evaluator.layer=nothing",
    },
    PAIRS: {
        "effect": """evaluator.threshold=0.01 evaluator.label_names=[a,b,c,d,e,f,g,h,i,j]
            evaluator.post_processing.sensitivity=0.5""",
        "refusal": "evaluator.n_labels=3 evaluator.output=probs evaluator.ignore_index=0",
    },
    MASKED: {"effect": "evaluator.loss=mae", "refusal": "evaluator.batched=true"},
    TEMPORAL: {
        "effect": "evaluator.layers=[V1] evaluator.export=true data.stimulus.stim=1",
        "warning": "evaluator.measures=[response_avg] evaluator.keep_responses=true",
        "refusal": "evaluator.n_classes=3 evaluator.class_names=[a,b]",
    },
    LAYERS: {"effect": "evaluator.measures=[response_avg] evaluator.keep_responses=true"},
    TAGS: {
        "effect": "evaluator.decoding=strict evaluator.class_names=[O,B-a,I-a,B-b,I-b,B-c,I-c]",
        "warning": "evaluator.scheme=IOB1",
        "refusal": "evaluator.ignore_index=0",
    },
    TOKENS: {"effect": "evaluator.shift_labels=false", "refusal": "evaluator.ignore_index=0"},
    CHOICES: {"effect": "evaluator.delimiter=_"},
    CONLL: {"effect": "data.label_column=column2 data.label_map={B-GOODS:O}"},
    TAG_ROWS: {
        "effect": "data.label_map={B-GOODS:O}",
        "refusal": "data.choices_column=choices data.label_format=letter data.join=_",
    },
    TEXT_ROWS: {
        "effect": "data.text_column=context data.join=_",
        "refusal": "data.label_column=label data.pair_column=context data.label_map={a:b}",
    },
    QUESTION_ROWS: {
        "effect": "data.choices_column=tokens data.label_column=other",
        "refusal": "data.label_format=text data.pair_column=text data.join=_",
    },
}
# What only repeats the config, or differs in any two runs.
ECHOES = ("config", "overrides", "command", "evaluation", "name", "id", "time", "files", "versions")


def write_notes():
    """Sentences with what any of the three tasks of text reads."""
    rows, lines = [], []
    for at, port in enumerate(["Santos", "Bergen", "Mombasa", "Porto"]):
        words, tags = [port, "sent", "tea"], ["B-LOC", "O", "B-GOODS"]
        lines += [*(f"{word} O {tag}" for word, tag in zip(words, tags, strict=True)), ""]
        question = {"context": f"{port} sent", "choices": ["tea", "coal"], "label": at % 2}
        rows.append(
            {"text": " ".join(words), "tokens": words, "tags": tags, **question, "other": 0}
        )
    Path("notes.conll").write_text("\n".join(lines))
    Path("notes.jsonl").write_text("\n".join(map(json.dumps, rows)))


@pytest.fixture
def observe(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "write_exhibits", lambda *arguments: None)  # most of a run's time
    (tmp_path / "keyed.py").write_text(CODE)
    for seed, name in enumerate("ab"):
        weights = {"head.weight": torch.eye(3) * (seed + 1), "head.bias": torch.zeros(3)}
        torch.save(weights, tmp_path / f"{name}.pt")
        x, y = blobs(90, seed=seed)
        np.savez(tmp_path / f"{name}.npz", x=x, y=y, patient=np.arange(90) // 3)
    numbers = itertools.count()

    def observe(words):
        folder = tmp_path / f"run{next(numbers)}"
        quiet = ["tracking=none", "snapshot=false", "evaluator.intervals=false"]
        outcome = cli("run", f"hydra.run.dir={folder}", *quiet, *words)
        if outcome.status:
            return outcome, None
        result = he.load(folder)
        record = {key: value for key, value in result.provenance.items() if key not in ECHOES}
        saved = [list(result.predictions(name)) for name in ("test", *record["data"]["sets"])]
        saved.append(list(result.provenance["files"]))
        return outcome, {**result.to_json(), "record": record, "saved": saved}

    yield observe
    sys.modules.pop("keyed", None)


@pytest.mark.parametrize("base", CHANGES, ids=range(len(CHANGES)))
def test_each_change_is_seen(observe, base):
    if base in (MASKS, SAVED):
        write_pictures_and_masks(with_dataset=base == SAVED)
    write_notes()
    (first, before), (_, again) = observe(base.split()), observe(base.split())
    assert before is not None and before == again and "warning:" not in first.err, first.err

    def consequence(change):
        outcome, after = observe([*base.split(), change])
        if outcome.status:
            return "refusal"
        key = change.partition("=")[0]
        if "has no effect" in outcome.err:
            return "warning"
        if any(key in check["message"] for check in after["checks"]):
            return "check"
        return "nothing" if after == before else "effect"

    wanted = {change: kind for kind, own in CHANGES[base].items() for change in own.split()}
    assert {change: consequence(change) for change in wanted} == wanted


@pytest.mark.parametrize(
    ("words", "names"),
    [
        (["vars.run=0,1", "model.checkpoint=net_${vars.run}.pt"], ["net_0.pt", "net_1.pt"]),
        (
            ["vars.run=é/lr=0.1,my runs (2)", "model.checkpoint=${vars.run}/best net.pt"],
            ["é/lr=0.1/best net.pt", "my runs (2)/best net.pt"],
        ),
    ],
)
def test_a_sweep_over_vars_picks_checkpoints_and_keeps_the_seed(
    cli, project, tmp_path, words, names
):
    for factor, name in enumerate(names, 1):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        weights = {"head.weight": factor * torch.eye(3), "head.bias": torch.zeros(3)}
        torch.save(weights, tmp_path / name)
    quick = ["tracking=none", "evaluator.intervals=false", "hydra.sweep.dir=sweep"]
    outcome = cli("run", "-m", *project, *quick, *words)
    assert outcome.status == 0 and "warning" not in outcome.err, outcome.err
    jobs = [he.load(f"sweep/{job}").provenance for job in range(2)]
    assert [job["checkpoint"]["path"] for job in jobs] == [str(tmp_path / name) for name in names]
    assert [job["seed"] for job in jobs] == [0, 0] and jobs[0]["name"] != jobs[1]["name"]

    again = cli("rerun", "sweep/1")
    assert again.status == 0 and "warning" not in again.err
    assert "vars.run cannot be set" in cli("rerun", "sweep/1", "vars.run=0").err


def test_a_run_is_nested_under_its_parent(cli, project, tmp_path):
    store = tmp_path / "outputs/mlflow.db"
    assert cli("run", *project).status == 0
    (first,) = runs_in(store)
    training = client_of(store).create_run(first.info.experiment_id).info.run_id
    assert cli("run", *project, f"tracking.parent={training}").status == 0
    parents = [run.data.tags.get("mlflow.parentRunId") for run in runs_in(store)]
    assert parents == [None, None, training]


def changed_keys(*bases):
    changes = " ".join(own for base in bases for own in CHANGES[base].values()).split()
    return {".".join(change.partition("=")[0].split(".")[:2]) for change in changes}


def test_every_common_key_is_changed_above():
    groups = {
        "model": config.ModelConfig,
        "data": config.DataConfig,
        "evaluator": config.EvaluatorConfig,
    }
    keys = {f"{group}.{key}" for group, kind in groups.items() for key in kind.common_keys()}
    keys |= set(config.JobConfig.common_keys()) - {*groups, "tracking", "analysis"}
    changed = changed_keys(*CHANGES)
    assert keys <= changed | {key.partition(".")[0] for key in changed}


@pytest.mark.parametrize(
    ("task", "bases"),
    {
        "classification": (OWN, BINARY),
        "segmentation": (SCENES,),
        "regression": (DIABETES, f"{DIABETES} {SKEWED}"),
        "pixel_regression": [base for base in CHANGES if base.startswith(DEPTH)],
        "instance_segmentation": (INSTANCES,),
        "detection": (OBJECTS,),
        "probe": (PROBE,),
        "reconstruction": (MASKED,),
        "temporal": (TEMPORAL,),
        "token_classification": (TAGS,),
        "language_model": (TOKENS,),
        "multiple_choice": (CHOICES,),
    }.items(),
)
def test_every_option_of_a_task_is_changed_above(task, bases):
    options = {f"evaluator.{field.name}" for field in dataclasses.fields(task_class(task))}
    assert options <= changed_keys(*bases)
