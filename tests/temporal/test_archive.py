import collections
import datetime
import functools
import zipfile

import numpy as np
import pytest
import torch

from honesteval import InputError
from honesteval.temporal.dynvision import archive

BASE = torch.randn(7, 5, 3, 4, 2, generator=torch.Generator().manual_seed(0)) * 10
VIEWS = {
    **{str(dtype): BASE.to(dtype) for dtype in (torch.half, torch.bfloat16, torch.double, int)},
    "steps first": BASE.transpose(0, 1),
    "samples last": BASE.permute(4, 3, 2, 1, 0).bfloat16(),
    "sliced": BASE[2:, ::2, 1:],
    "expanded": BASE[:, :1].expand(-1, 6, -1, -1, -1),
    "parameter": torch.nn.Parameter(BASE[..., 0, 0, 0]),
}


@pytest.fixture(params=["zip", "legacy"])
def save(request):
    return functools.partial(torch.save, _use_new_zipfile_serialization=request.param == "zip")


@pytest.mark.parametrize(
    ("elements", "samples"), [(1, None), (50, None), (10**6, 2), (10**6, None)]
)
def test_any_dtype_and_layout_reads_as_torch_reads_it(
    save, tmp_path, monkeypatch, elements, samples
):
    monkeypatch.setattr(archive, "_LONGEST_READ", 30)
    save(collections.OrderedDict(VIEWS), tmp_path / "r.pt")
    stored = archive.stored_tensors(tmp_path / "r.pt")
    assert list(stored) == list(VIEWS)
    for name, tensor in VIEWS.items():
        rows, frames = map(
            np.concatenate, zip(*stored[name].pieces(elements, samples), strict=True)
        )
        assert rows.tolist() == list(range(tensor.shape[0] * tensor.shape[1]))
        np.testing.assert_array_equal(frames, tensor.detach().double().flatten(0, 1))


def test_a_piece_keeps_to_its_size_even_within_a_sample(tmp_path):
    torch.save({"V1": BASE}, tmp_path / "r.pt")
    pieces = archive.stored_tensors(tmp_path / "r.pt")["V1"].pieces(50, None)
    assert max(frames.size for _, frames in pieces) == 48


def test_objects_in_the_file_are_never_built(save, tmp_path):
    marker = tmp_path / "marker"

    class Touches:
        def __reduce__(self):
            return open, (str(marker), "w")

    notes = {"a": Touches(), "b": np.arange(3), "c": datetime.date(2020, 1, 1), "d": {1, 2}}
    save({"V1": BASE, "V2": None, "_metadata": notes}, tmp_path / "r.pt")
    assert list(archive.stored_tensors(tmp_path / "r.pt")) == ["V1"]
    assert not marker.exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BASE, "holds no dict"),
        ({"V1": [BASE, BASE]}, "'V1' in .* is not a tensor"),
        ({"V1": torch.ones(3)}, "samples, steps"),
        ({"V1": BASE.to(torch.complex64)}, "real numbers"),
    ],
)
def test_other_content_is_refused(save, tmp_path, content, message):
    save(content, tmp_path / "r.pt")
    with pytest.raises(InputError, match=message):
        archive.stored_tensors(tmp_path / "r.pt")


def test_a_cut_file_is_refused(save, tmp_path):
    save({"V1": BASE}, cut := tmp_path / "cut.pt")
    cut.write_bytes(cut.read_bytes()[:-200])
    with pytest.raises(InputError, match=r"cut\.pt is cut short"):
        archive.stored_tensors(cut)


def test_a_short_storage_is_refused(tmp_path):
    whole, short = tmp_path / "whole.pt", tmp_path / "short.pt"
    torch.save({"V1": BASE}, whole)
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(short, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name)[: -4 if name.endswith("data/0") else None])
    with pytest.raises(InputError, match="larger than its data"):
        archive.stored_tensors(short)
