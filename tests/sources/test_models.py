"""Real pretrained models, through the app."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import codes
from PIL import Image

import honesteval as he

SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
HERE = ("tracking=none", "hydra.run.dir=run")


def test_distilbert_gives_the_published_figure_and_no_check_fires(cli, hub, real_data):
    # In the file's own order, half of the network's time would go to padding.
    header, *rows = (real_data / "sst2/dev.tsv").read_bytes().splitlines()
    order = np.argsort([len(row) for row in rows], kind="stable")
    Path("dev.tsv").write_bytes(b"\n".join([header, *(rows[index] for index in order)]))
    data = [
        "data.path=dev.tsv",
        "data.text_column=sentence",
        "data.label_column=label",
        "data.batch_size=16",
    ]
    outcome = cli(
        "run", "model=hf_text", f"model.repo={hub(SST2)}", "data=text_table", *data, *HERE
    )
    assert outcome.status == 0, outcome.err
    result = he.load("run")
    assert (result.confusion.trace(), result.confusion.sum()) == (794, 872)
    assert codes(result) == []
    assert result.provenance["data"]["classes"] == ["NEGATIVE", "POSITIVE"]
    assert re.fullmatch("[0-9a-f]{40}", result.provenance["model"]["revision"])
    published = np.load(real_data / "sst2/distilbert_dev_logits.npz")["logits"]
    assert result.predictions()["logits"] == pytest.approx(published[order], abs=1e-3)


@pytest.fixture
def photos(tmp_path):
    from sklearn.datasets import load_sample_image

    for folder, name in (("daisy", "flower.jpg"), ("palace", "china.jpg")):
        (tmp_path / "val" / folder).mkdir(parents=True)
        Image.fromarray(load_sample_image(name)).save(tmp_path / "val" / folder / name)
    return "data=image_folder", "data.path=val"


@pytest.mark.parametrize(
    ("source", "repo"), [("hf_image", "microsoft/resnet-50"), ("timm", "timm/resnet18.a1_in1k")]
)
def test_a_hub_classifier_brings_its_preprocessing_and_labels(cli, hub, photos, source, repo):
    if source == "timm":
        pytest.importorskip("timm", reason="the vision extra is not installed")
    outcome = cli("run", f"model={source}", f"model.repo={hub(repo)}", *photos, *HERE)
    assert outcome.status == 0, outcome.err
    result = he.load("run")
    saved = result.predictions()
    assert saved["targets"].tolist() == [985, 698]
    assert 698 in saved["logits"][1].argsort()[-5:]  # it sees the palace
    assert "0.485" in result.provenance["data"]["transform"]
    assert len(result.provenance["checkpoint"]["sha256"]) == 64


def test_a_torchvision_network_with_the_users_own_head(cli, photos):
    models = pytest.importorskip("torchvision.models", reason="the vision extra is not installed")
    net = models.resnet18(num_classes=2).eval()
    torch.save(net.state_dict(), "w.pt")
    model = ["model=torchvision", "model.repo=resnet18", "model.num_classes=2"]
    assert "random weights" in cli("run", *model, *photos, *HERE).err
    assert cli("run", *model, "model.checkpoint=w.pt", *photos, *HERE).status == 0
    picture = models.ResNet18_Weights.DEFAULT.transforms()(Image.open("val/daisy/flower.jpg"))
    expected = net(picture[None])[0].tolist()
    assert he.load("run").predictions()["logits"][0] == pytest.approx(expected, abs=1e-4)


def test_a_model_without_a_trained_head_is_refused(cli):
    transformers = pytest.importorskip("transformers", reason="the hf extra is not installed")
    config = transformers.DistilBertConfig(vocab_size=9, dim=4, n_heads=1, n_layers=1, hidden_dim=4)
    transformers.DistilBertModel(config).save_pretrained("bare")
    Path("t.csv").write_text("text,label\ngood,1\n")
    outcome = cli("run", "model=hf_text", "model.repo=bare", "data=text_table", "data.path=t.csv")
    assert outcome.status == 2 and "would stay random" in outcome.err


@pytest.mark.filterwarnings("ignore")
def test_googlenet_is_built_as_it_was_trained_or_doubted(cli, photos):
    models = pytest.importorskip("torchvision.models", reason="the vision extra is not installed")
    net = models.googlenet(
        num_classes=2, transform_input=True, aux_logits=False, init_weights=False
    )
    torch.save(net.eval().state_dict(), "w.pt")
    model = ["model=torchvision", "model.repo=googlenet", "model.num_classes=2"]
    run = ["run", *model, "model.checkpoint=w.pt", "model.aux_logits=false", *photos, HERE[0]]
    assert cli(*run, "hydra.run.dir=unsaid").status == 0
    assert "preprocessing" in codes(he.load("unsaid"))
    assert cli(*run, "hydra.run.dir=said", "model.transform_input=true").status == 0
    said = he.load("said")
    assert "preprocessing" not in codes(said)
    assert said.provenance["config"]["model"]["transform_input"] is True
    picture = models.GoogLeNet_Weights.DEFAULT.transforms()(Image.open("val/daisy/flower.jpg"))
    expected = net(picture[None])[0].tolist()
    assert said.predictions()["logits"][0] == pytest.approx(expected, abs=1e-6)
