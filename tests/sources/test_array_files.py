import gzip
import io
import pickle

import numpy as np
import pytest
import safetensors.torch
import torch

from honesteval import EvaluationWarning, InputError
from honesteval.sources.files import array_files
from honesteval.sources.files.array_files import read_arrays

X, Y = np.array([[0.5, -2.0], [1.0, 0.25]], np.float32), np.array([1, 0])
TENSORS = {"x": torch.tensor(X), "y": torch.tensor(Y)}
WRITERS = {
    "a.npz": lambda path: np.savez(path, x=X, y=Y),
    "packed.npz": lambda path: np.savez_compressed(path, x=X.astype(">f4"), y=Y),
    "records.npy": lambda path: np.save(path, np.array([*zip(X, Y)], [("x", "2f4"), ("y", int)])),  # noqa: B905
    "a.safetensors": lambda path: safetensors.torch.save_file(TENSORS, path),
    "half.safetensors": lambda path: safetensors.torch.save_file(
        {**TENSORS, "x": TENSORS["x"].bfloat16()}, path
    ),
    "a.pt": lambda path: torch.save({**TENSORS, "y": Y.tolist(), "epoch": 3}, path),
    "old.pth": lambda path: torch.save(TENSORS, path, _use_new_zipfile_serialization=False),
}


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return io.FileIO, (str(self.path), "w")


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("name", WRITERS)
def test_each_format_reads_back(tmp_path, name, zipped):
    WRITERS[name](path := tmp_path / name)
    if zipped:
        path.write_bytes(gzip.compress(path.read_bytes()))
    arrays = read_arrays(path)
    assert {key: value.tolist() for key, value in arrays.items()} == {"x": X.tolist(), "y": [1, 0]}
    assert arrays["x"].dtype == np.float32


def test_the_names_of_arrays_that_have_none(tmp_path):
    np.save(tmp_path / "a.npy", X)
    torch.save((TENSORS["x"], {"inner": TENSORS["y"]}), tmp_path / "a.pt")
    assert list(read_arrays(tmp_path / "a.npy")) == ["array"]
    assert list(read_arrays(tmp_path / "a.pt")) == ["0", "1.inner"]


def test_no_code_in_a_file_is_run(tmp_path):
    trap = Trap(tmp_path / "sprung")
    np.save(tmp_path / "a.npy", np.array([trap]))
    np.savez(tmp_path / "a.npz", x=X, y=np.array([trap]))
    torch.save({**TENSORS, "z": trap}, tmp_path / "a.pt")
    (tmp_path / "b.pt").write_bytes(pickle.dumps(trap, protocol=2))
    for name in ("a.npy", "b.pt"):
        with pytest.raises(InputError, match=r"Python objects.* never run"):
            read_arrays(tmp_path / name)
    for name in ("a.npz", "a.pt"):
        with pytest.warns(EvaluationWarning, match="Python objects"):
            assert "x" in read_arrays(tmp_path / name)
    assert not trap.path.exists()


@pytest.mark.parametrize("name", WRITERS)
def test_a_cut_file_is_refused(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(InputError, match="damaged"):
        read_arrays(path)


def test_what_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    torch.save(torch.zeros(1).expand(10**6, 10**6), tmp_path / "wide.pt")
    endless = [TENSORS["x"]]
    endless.append(endless)
    torch.save(endless, tmp_path / "endless.pt")
    np.savez_compressed(tmp_path / "a.npz", x=np.zeros(10**5))
    monkeypatch.setattr(array_files, "MAX_BYTES", 10**5)
    for name in ("wide.pt", "a.npz"):
        with pytest.raises(InputError, match="unpacks to more than"):
            read_arrays(tmp_path / name)
    with pytest.raises(InputError, match="nested without end"):
        read_arrays(tmp_path / "endless.pt")
