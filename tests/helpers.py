"""Small models and data that many tests share."""

import contextlib
import http.client
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

ROOT = Path(__file__).parent.parent


def blobs(n=120, n_classes=3, seed=0):
    """Inputs that are themselves fair logits for their labels."""
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(n) % n_classes
    inputs = torch.randn(n, n_classes, generator=generator)
    inputs[torch.arange(n), labels] += 2
    return inputs, labels


def loader_of(*tensors, batch_size=16, **options):
    return DataLoader(TensorDataset(*tensors), batch_size=batch_size, **options)


def passing_layer(width=3):
    """A model with weights that gives its input back."""
    layer = nn.Linear(width, width)
    with torch.no_grad():
        layer.weight.copy_(torch.eye(width))
        layer.bias.zero_()
    return layer


def codes(result):
    return [check.code for check in result.checks]


def values(result):
    return {key: score.value for key, score in result.metrics.items()}


def client_of(store):
    """A real MLflow client on a SQLite file or on a URI."""
    from mlflow import MlflowClient

    return MlflowClient(store if isinstance(store, str) else f"sqlite:///{store}")


def runs_in(store, experiment="honesteval"):
    client = client_of(store)
    found = client.get_experiment_by_name(experiment)
    return client.search_runs([found.experiment_id], order_by=["start_time"]) if found else []


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, *processes, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert all(process.poll() is None for process in processes), "a process ended early"
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.02)


@contextlib.contextmanager
def serving(folder, port, *module_and_arguments):
    """An MLflow server on the loopback, for the time of the block."""

    def answers():
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        with contextlib.closing(connection), contextlib.suppress(OSError):
            connection.request("GET", "/health")
            return connection.getresponse().status == 200

    log = os.open(Path(folder, "server.log"), os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    server = subprocess.Popen(
        [sys.executable, "-m", *map(str, module_and_arguments)],
        cwd=folder,
        env={**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        stdout=log,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        wait_for(answers, server)
        yield
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
        os.close(log)
