import json

import numpy as np
import pytest

import honesteval as he


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Accuracy 0.9, with the interval 0.826 to 0.945; an infinite NLL; and an absent class."""
    targets = np.arange(100) % 2
    probs = np.eye(3)[np.where(np.arange(100) < 10, 1 - targets, targets)]
    return he.score(
        he.Classification(3),
        targets=targets,
        probs=probs,
        metadata={"site": ["a|b_%"] * 50 + ["c"] * 50},
        out=tmp_path_factory.mktemp("run"),
    )


def test_it_prints_what_the_run_printed(cli, run):
    shown = cli("show", run.path)
    assert (shown.status, shown.out, shown.err) == (0, repr(run) + "\n", "")


def test_json_is_one_document_even_when_a_gate_fails(cli, run):
    shown = cli("show", run.path, "--json", "--require", "cls/Acc>0.99")
    assert shown.status == 1
    assert json.loads(shown.out) == json.loads((run.path / "results.json").read_text())


def test_csv_is_metrics_csv(cli, run):
    shown = cli("show", run.path, "--format", "csv")
    assert shown.out == (run.path / "metrics.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("format", "row", "slice_row"),
    [
        ("markdown", "| cls/Acc | 0.9000 | [0.8238, 0.9510] | 100 |", r"| a\|b\_% | 0.8000 |"),
        ("latex", "cls/Acc & 0.9000 & {[0.8238, 0.9510]} & 100 &", r"a\textbar{}b\_\% & 0.8000 &"),
    ],
)
def test_tables_to_paste_leave_the_checks_on_standard_error(cli, run, format, row, slice_row):
    shown = cli("show", run.path, "--format", format)
    assert row in " ".join(shown.out.split())
    assert slice_row in " ".join(shown.out.split())
    assert "absent-classes" in shown.err
    assert "absent-classes" not in shown.out


@pytest.mark.parametrize(
    ("requirement", "status", "said"),
    [
        ("cls/Acc>=0.9", 0, "interval [0.8238, 0.9510] does not pass"),
        ("cls/Acc>0.9", 1, "failed: cls/Acc>0.9; it is 0.9000"),
        (" cls/Acc <= 9.1e-1 ", 0, "require ci_high/cls/Acc"),
        ("cls/Acc<.9", 1, "failed"),
        ("cls/Acc==0.9", 0, "passed"),
        ("sc/Risk@80Cov<0.5", 0, "passed: sc/Risk@80Cov<0.5"),
        ("ci_low/cls/Acc>=0.85", 1, "it is 0.8238"),
        ("ci_low/cls/Acc>=0.82378", 1, "it is 0.82377"),
        ("ci_high/cls/Acc<0.96", 0, "it is 0.9510"),
        ("cls/NLL>=0", 1, "no value (infinite"),
        ("cls/NLL<=1e300", 1, "no value (infinite"),
        ("ci_low/cal/MCE>=0", 1, "no interval"),
        ("cal/ECE<5", 0, "not a percentage"),
    ],
)
def test_a_gate(cli, run, requirement, status, said):
    shown = cli("show", run.path, "--require", requirement)
    assert shown.status == status
    assert said in shown.err


def test_every_gate_is_judged_and_one_failure_is_enough(cli, run):
    shown = cli("show", "--require", "cls/Acc>1", run.path, "--require", "cls/Acc>0.5")
    assert shown.status == 1
    assert shown.err.splitlines() == [
        "failed: cls/Acc>1; it is 0.9000",
        "passed: cls/Acc>0.5; it is 0.9000",
    ]


@pytest.mark.parametrize(
    ("requirement", "said"),
    [
        ("cls/acc>=0.9", "Did you mean 'cls/Acc'?"),
        ("ci_low/cls/Ac>=0.9", "Did you mean 'cls/Acc'?"),
        ("0.5<cls/Acc<1", "unknown metric"),
        ("cls/Acc", "in quotes"),
        *[
            (f"cls/Acc{rest}", "is not a requirement")
            for rest in ("=>0.9", "=0.9", ">=", ">=nan", "<1e999", ">=90%", ">=0,9", ">=0.9 or 1")
        ],
    ],
)
def test_a_mistyped_gate_is_bad_input(cli, run, requirement, said):
    shown = cli("show", run.path, "--require", "cls/Acc>1", "--require", requirement)
    assert (shown.status, shown.out) == (2, "")
    assert said in shown.err


def test_a_folder_that_is_no_run_is_bad_input(cli, tmp_path):
    shown = cli("show", tmp_path)
    assert shown.status == 2
    assert "not a run folder" in shown.err


def test_it_imports_nothing_heavy(process, run):
    script = (
        "import sys; from honesteval.app.cli import main\n"
        "for how in [], ['--json'], ['--format', 'latex'], ['--require', 'cls/Acc>0']:\n"
        "    assert main(['show', sys.argv[1], *how]) == 0\n"
        "assert main(['runs', sys.argv[1] + '/..', '--sort', 'cls/Acc']) == 0\n"
        "heavy = {'torch', 'numpy', 'matplotlib', 'jinja2', 'mlflow', 'hydra'}\n"
        "assert not heavy & set(sys.modules), heavy & set(sys.modules)"
    )
    done = process("-c", script, run.path)
    assert done.status == 0, done.err
