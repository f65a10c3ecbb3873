"""A sound file that cannot be scored is called what it is."""

import gzip
import json
import pickle
import struct

import numpy as np
import pytest
import torch
from PIL import Image

from honesteval import InputError
from honesteval.app.prediction_files import read_predictions
from honesteval.sources.files.array_files import read_arrays
from honesteval.sources.files.prediction_file import FileFlags

NIFTI = struct.pack("<i", 348).ljust(344, b"\0") + b"n+1\0" + bytes(12)
COCO = {"info": {}, "images": [{"id": 1}], "annotations": [{"image_id": 1, "bbox": [0, 0, 1, 1]}]}
BOX = {"image_id": 1, "category_id": 2, "bbox": [0, 0, 1, 1], "score": 0.5}
WEKA = (
    "=== Predictions on test data ===\n\n inst#  actual  predicted error prediction\n 1 1:a 1:a 1"
)


def holding(content):
    return lambda path: path.write_bytes(content.encode() if isinstance(content, str) else content)


def sentences(*labels):
    return holding("\n".join(json.dumps({"labels": own, "pred": own}) for own in labels))


def exported(path):
    torch.export.save(torch.export.export(torch.nn.Linear(2, 2), (torch.ones(1, 2),)), path)


FILES = {
    "a.png": (Image.new("L", (2, 2)).save, "is a picture"),
    "a.jpg": (Image.new("L", (2, 2)).save, "is a picture"),
    "a.tif": (Image.new("L", (2, 2)).save, "is a picture"),
    "a.pgm": (holding(b"P5\n1 1\n65535\n\1\1"), "is a picture"),
    "a.nii": (holding(NIFTI), "is a NIfTI volume"),
    "a.nii.gz": (holding(gzip.compress(NIFTI)), "is a NIfTI volume"),
    "a.onnx": (holding(b"\x08\x08\x12\x07pytorch\x1a\x052.6.0:\0"), "is an ONNX model"),
    "a.pt2": (exported, "is a torch.export program"),
    "a.pkl": (holding(pickle.dumps({"y": [1]})), "pickled Python objects"),
    "sparse.pt": (lambda path: torch.save(torch.eye(2).to_sparse(), path), "a sparse tensor"),
    "a.arff": (holding("% notes\n\n@RELATION iris\n@data\n1,2\n"), "is an ARFF file"),
    "weka.txt": (holding(WEKA), "Weka's plain listing"),
    "instances.json": (holding(json.dumps(COCO)), "COCO annotations"),
    "indented.json": (holding(json.dumps(COCO, indent=1)), "COCO annotations"),
    "results.json": (holding(json.dumps([BOX, BOX])), "COCO detections"),
    "tags.jsonl": (sentences(["O", "B-PER"], ["O"]), "tokens of a sentence"),
    "ragged.jsonl": (sentences([0, 2], [1, 1], [3]), "a sentence's tokens"),
    "tokens.npz": (
        lambda path: np.savez(path, labels=[[0, 2, -100]], logits=np.ones((1, 3, 4))),
        "tokens of a sentence",
    ),
    "two.csv": (
        holding("label,prediction,score\n1,0.9,0.8\n0,0.4,0.7\n"),
        "'prediction' and 'score' could each hold the scores",
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_the_refusal_names_the_true_cause(tmp_path, name):
    write, cause = FILES[name]
    write(path := tmp_path / name)
    with pytest.raises(InputError, match=cause) as refusal:
        read_predictions(str(path), FileFlags(), {})
    assert "damaged" not in str(refusal.value)


def test_an_array_beyond_the_memory_is_not_called_damaged(tmp_path, monkeypatch):
    np.savez(tmp_path / "a.npz", x=np.ones(3))
    monkeypatch.setattr(np.lib.format, "read_array", lambda stream: np.empty(2**62, np.uint8))
    with pytest.raises(InputError, match="does not fit into the free memory"):
        read_arrays(tmp_path / "a.npz")
