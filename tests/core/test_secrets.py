import pytest

from honesteval._utils.secrets import masked


@pytest.mark.parametrize(
    "record",
    [
        {"api_key": "hunter2"},
        {"db_pass": "hunter2"},
        {"CI_REG_TOKEN": "hunter2"},
        {"db": {"password": 12345, "user": "me"}},
        {"credentials": {"id": ["hunter2"]}},
        {"accessToken": "hunter2"},
        {"uri": "postgresql://me:hunter2@host/db"},
        {"uri": "postgresql://me:p@ss/hunter2@host/db"},
        {"uri": "https://hunter2@host/repo.git"},
        {"uri": "https://host/data?x=1&token=hunter2"},
        ["run", "model.net.secret=a b hunter2"],
        ["run", "++data.dataset={password:hunter2,n:3}"],
        ["data.dataset.url=https://host/a.npz?token=hunter2"],
        ["headers={Authorization: Bearer hunter2}"],
        ["train.py", "--hf-token", "hunter2"],
    ],
)
def test_secrets_are_masked(record):
    shown = str(masked(record))
    assert "hunter2" not in shown and "12345" not in shown and "***" in shown


def test_what_is_no_secret_is_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("PWD", str(tmp_path))
    record = {
        "path": str(tmp_path / "best.pt"),
        "max_tokens": 5,
        "tokenizer": "bert",
        "pad_token": "[PAD]",
        "bypass": "yes",
        "low_pass": {"path": "blurred.npz"},
        "checkpoint_key": "ema",
        "token": "${oc.env:HF_TOKEN}",
        "command": ["evaluator.metrics=[sc/Cov@5Risk]", "tracking.uri=http://host:5000"],
    }
    assert masked(record) == record
