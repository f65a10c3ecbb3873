"""One network as a checkpoint, as ONNX and in the registry; and a SegFormer with its pictures."""

import json
import os
from pathlib import Path
from unittest import mock

import mlflow
import numpy as np
import onnx
import torch
import transformers
from PIL import Image

from honesteval.tracking.store import Store

rng = np.random.default_rng(0)
labels = np.arange(600) % 3
np.savez("test.npz", x=rng.normal(size=(600, 3)) + 2 * np.eye(3)[labels], y=labels)

Path("mypkg.py").write_text("import torch\n\ndef Net():\n    return torch.nn.Linear(3, 3)\n")
torch.save({"weight": torch.eye(3), "bias": torch.zeros(3)}, "best.pt")

graph = "net (float[N, 3] x) => (float[N, 3] logits) { logits = Identity(x) }"
onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}'), "net.onnx")

store = Store(str(Path("outputs/mlflow.db").absolute()))
with store.client() as client, mock.patch.dict(os.environ, MLFLOW_TRACKING_URI=store.uri):
    for bias in (1.0, 0.0):  # the second version is the better one
        net = torch.nn.Linear(3, 3).eval()
        net.load_state_dict({"weight": torch.eye(3), "bias": torch.tensor([3 * bias, 0, 0])})
        with mlflow.start_run(experiment_id=store.experiment_id(client, "training")):
            options = {"serialization_format": "pickle", "pip_requirements": []}
            mlflow.pytorch.log_model(net, name="model", registered_model_name="net", **options)
    client.set_registered_model_alias("net", "champion", "1")

sizes = {"hidden_sizes": [8] * 4, "depths": [1] * 4, "num_attention_heads": [1] * 4}
config = transformers.SegformerConfig(**sizes, decoder_hidden_size=8, num_labels=3)
transformers.SegformerForSemanticSegmentation(config).save_pretrained("my-segformer")
processor = {"image_processor_type": "SegformerImageProcessor", "size": {"height": 32, "width": 32}}
Path("my-segformer/preprocessor_config.json").write_text(json.dumps(processor))
for folder, top, shape in [("images", 256, (32, 32, 3)), ("annotations", 4, (32, 32))]:
    Path(folder).mkdir()
    for name in "ab":
        Image.fromarray(rng.integers(top, size=shape, dtype=np.uint8)).save(f"{folder}/{name}.png")
