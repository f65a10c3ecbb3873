import numpy as np
import pytest
import torch
from devices.stand_in import Traffic, gpu


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: x.numpy(), "to numpy"),
        (lambda x: np.asarray(x[0].exp()), "to numpy"),
        (lambda x: x + torch.ones(2), "two devices"),
        (lambda x: torch.nn.Linear(2, 2)(x), "two devices"),
        (lambda x: torch.ones(2)[x[0].long()], "two devices"),
        (lambda x: x.pin_memory(), "cannot pin"),
        (lambda x: x.double(), "float64"),
        (lambda x: x.to("cpu", torch.float64), "float64"),
    ],
)
def test_it_refuses_what_a_gpu_refuses(mistake, message):
    with gpu("mps") as device, pytest.raises((TypeError, RuntimeError), match=message):
        mistake(torch.ones(2, 2, device=device))


@pytest.mark.parametrize(
    ("work", "bytes_to_host", "waits"),
    [
        (lambda x: x.exp().sum(), 0, 0),
        (lambda x: torch.ones(2).to(x.device, non_blocking=True), 0, 0),
        (lambda x: x.cpu().numpy(), 16, 1),
        (lambda x: x.numpy(force=True), 16, 1),
        (lambda x: bool(x.any()), 1, 1),
        (lambda x: x[x > 0], 0, 1),
        (lambda x: x[np.array([0])], 0, 1),
        (lambda x: x.nonzero(), 0, 1),
        (lambda x: torch.tensor([1], device=x.device), 0, 1),
    ],
)
def test_it_counts_copies_and_waits(work, bytes_to_host, waits):
    with gpu("cuda", traffic := Traffic()) as device:
        work(torch.ones(2, 2, device=device))
    assert traffic == Traffic(bytes_to_host, waits)


def test_it_ends_with_its_block():
    before = torch.cuda.is_available()
    with gpu() as device:
        layer = torch.nn.Linear(2, 2).to(device)
        assert layer(torch.ones(2).cuda()).device == device
    assert torch.cuda.is_available() == before
    assert layer(torch.ones(2)).detach().numpy().shape == (2,)
