import errno
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from temporal.dynvision import ALL, MEASURES, outputs, tensors, write

from honesteval.temporal import tables

KEYS = ["first_label_index", "times_index"]


@pytest.fixture
def table(cli):
    def run(*arguments):
        done = cli("process", *arguments)
        assert done.status == 0, done.err
        return pd.read_csv("test_data.csv")

    return run


def grouped(samples, keys=KEYS):
    groups = samples.drop(columns=["sample_index", "image_index"]).groupby(keys)
    columns = {}
    for name, most in groups.nunique().max().items():
        if most > 1:
            columns |= {f"{name}_avg": groups[name].mean(), f"{name}_std": groups[name].std()}
        else:
            columns[name] = groups[name].first()
    return pd.DataFrame(columns).reset_index()


def assert_same(found, wanted):
    pd.testing.assert_frame_equal(found, wanted, check_dtype=False, rtol=1e-6, atol=1e-6)


def test_dynvisions_files_give_dynvisions_table_and_its_group_by(table, real_data):
    folder = real_data / "dynvision"
    expected = pd.read_csv(folder / "expected_sample.csv")
    assert_same(table(folder, "--measures", *ALL), expected)
    by_class = table(folder, "--measures", *ALL, "--sample_resolution", "class")
    assert_same(by_class, grouped(expected))


def test_every_column_follows_its_definition(table, tmp_path):
    given = {name: tensor.double() for name, tensor in tensors().items()}
    wanted = outputs(given["classifier"])
    first = wanted["first_label_index"] = wanted.sample_index % 3
    logits = given.pop("classifier").flatten(0, 1)
    probs, rows = logits.softmax(-1).numpy(), np.arange(len(wanted))
    wanted["accuracy"] = (wanted.guess_index == first) * 1.0
    wanted["guess_confidence"] = probs.max(axis=1)
    wanted["label_confidence"] = probs[rows, first] * (wanted.label_index >= 0)
    wanted["first_label_confidence"] = probs[rows, first]
    wanted["accuracy_top3"] = (probs.argmin(axis=1) != first) * 1.0
    for place, unit in enumerate(logits.sum(0).argsort(descending=True)[:2].tolist(), 1):
        wanted[f"classifier_top{place}"], wanted[f"classifier_top{place}_id"] = (
            logits[:, unit].numpy(),
            unit,
        )
    given["IT"] = torch.cat([torch.zeros(40, 2, 2, 2, 2), given["IT"]], dim=1)
    for layer, response in given.items():
        for name, measure in MEASURES.items():
            wanted[f"{layer}_{name}"] = measure(response).ravel().numpy()
    flags = write(
        tmp_path / "a", table=outputs(logits.view(40, 5, 4)).sample(frac=1, random_state=0)
    )
    assert_same(table(*flags, "--measures", *ALL), wanted)
    assert_same(table(*flags, "--measures", *ALL, "--sample_resolution", "class"), grouped(wanted))


def test_the_limit_and_the_batch_size_change_no_digit(cli, tmp_path):
    flags, texts = write(tmp_path / "a"), set()
    for more in ([], ["--batch_size", 1], ["--batch_size", 7], ["--memory_limit_gb", 1e-9]):
        done = cli("process", *flags, "--measures", *ALL, *more)
        texts.add(Path("test_data.csv").read_text())
    assert len(texts) == 1
    assert done.status == 0
    assert "above the limit" in done.err or not Path("/proc/self/status").exists()


def test_the_reduced_layout_gives_what_the_whole_layers_give(cli, table, tmp_path):
    whole, names = tensors(), ["response_avg", "response_std"]
    reduced = {f"{k}_{m}": MEASURES[m](whole[k].float()) for k in ("V1", "IT") for m in names}
    flags = write(tmp_path / "b", {**reduced, "_metadata": {"resolution": "layer"}})
    assert_same(table(*flags), table(*write(tmp_path / "a"), "--measures", *names))
    done = cli("process", *flags, "--measures", "spatial_variance")
    assert done.status == 2
    assert "spatial_variance of 'V1'" in done.err and "test_responses.pt" in done.err


def test_fewer_samples_in_the_responses_warn_and_leave_cells_empty(cli, table, tmp_path):
    full = table(*write(tmp_path / "a"), "--measures", *ALL)
    flags = write(tmp_path / "b", {name: tensor[:33] for name, tensor in tensors().items()})
    assert "hold 33 of the 40 samples" in cli("process", *flags, "--measures", *ALL).err
    part = pd.read_csv("test_data.csv")
    assert part.loc[165:, "guess_confidence":].isna().all(axis=None)
    assert_same(part.loc[:, :"accuracy"], full.loc[:, :"accuracy"])
    assert_same(part.loc[:164, "V1_response_avg":], full.loc[:164, "V1_response_avg":])


def test_a_sample_without_a_label_has_no_accuracy(table, tmp_path):
    rows = outputs(tensors()["classifier"])
    rows.loc[rows.sample_index == 0, "label_index"] = -1
    found = table(*write(tmp_path / "a", table=rows), "--measures", *ALL)[:5]
    assert (found.first_label_index == -1).all() and (found.label_confidence == 0).all()
    assert found[["accuracy", "accuracy_top3", "first_label_confidence"]].isna().all(axis=None)


def test_tied_logits_rank_by_index_and_a_dense_layer_has_no_spatial_variance(table, tmp_path):
    flat = {"classifier": torch.zeros(40, 5, 4), "fc": torch.rand(40, 4, 6)}
    measures = ["accuracy_top2", "classifier_top2", "spatial_variance", "feature_variance"]
    found = table(
        *write(tmp_path / "a", flat, outputs(flat["classifier"])), "--measures", *measures
    )
    assert (found.accuracy_top2 == (found.first_label_index < 2)).all()
    assert (found.classifier_top2_id == 1).all()
    assert found.fc_spatial_variance.isna().all() and found.fc_feature_variance.notna().all()


def test_several_pairs_share_their_columns_and_carry_their_parameters(table, tmp_path):
    blank = {**tensors(), "V1": torch.zeros(40, 5, 3, 4, 5)}
    flags = write(tmp_path / "Net:rctype=full+tau=1e-3_0_trained-epoch=9/S:stim=2", blank)
    flags += write(tmp_path / "Net:rctype=self+tau=-0.5_0_trained/S:stim=3")
    flags += ["--parameter", "stim", "--category", "rctype"]
    samples = table(*flags)
    found = samples[["stim", "rctype", "epoch"]].drop_duplicates().fillna(0)
    assert found.to_numpy().tolist() == [[2, "full", 9], [3, "self", 0]]
    classes = table(*flags, "--sample_resolution", "class")
    assert_same(classes, grouped(samples, ["stim", *KEYS])[list(classes)])
    assert "epoch" not in table(*flags, "--additional_parameters", "tau")
    assert pd.read_csv("test_data.csv", dtype=str).tau.unique().tolist() == ["1e-3", "-0.5"]


def test_further_columns_pass_through_and_text_stays_text(table, tmp_path):
    rows = outputs(tensors()["classifier"]).assign(guess_confidence=0.5, note="=1+1")
    flags = write(tmp_path / "a", {"V1": tensors()["V1"]}, rows)
    found = table(*flags, "--measures", "guess_confidence")
    assert (found.guess_confidence == 0.5).all() and (found.note == "'=1+1").all()


def changed(name, value):
    responses = tensors()
    responses[name][3, 2] = value
    return responses


ROWS = outputs(tensors()["classifier"])


@pytest.mark.parametrize(
    ("responses", "rows", "flags", "message"),
    [
        ({"V1": tensors()["V1"]}, None, ["--measures", "label_confidence"], "without the tensor"),
        ({}, None, ["--measures", "response_avg"], "no layer was recorded"),
        (None, ROWS.drop(17), [], "lacks 1 of 200 rows, the first for sample 3 at step 2"),
        (None, ROWS[:-2], [], "the first for sample 39 at step 3"),
        (None, ROWS[:-5], [], "holds 40 samples of 5 steps, and the outputs have rows for 39"),
        (None, ROWS[ROWS.times_index < 4], [], "rows for 40 samples of 4"),
        (None, pd.concat([ROWS, ROWS[:1].assign(label_index=2)]), [], "differ in label_index"),
        (None, ROWS.drop(columns="guess_index"), [], "guess_index"),
        (None, ROWS.assign(label_index=0.5), [], "not an index"),
        (None, ROWS.assign(label_index=4), [], "name class 4"),
        (changed("classifier", torch.nan), None, [], "sample 3 at step 2 hold NaN"),
        (None, None, ["--measures", "accuracy_top5"], "top 5 units"),
        (None, None, ["--parameter", "stim"], "no parameter 'stim'"),
    ],
)
def test_bad_input_names_the_files_and_nothing_is_written_or_removed(
    cli, tmp_path, responses, rows, flags, message
):
    good, bad = write(tmp_path / "S:stim=1"), write(tmp_path / "bad", responses, rows)
    done = cli("process", *good, *bad, *flags, "--remove_input_responses", "True")
    assert done.status == 2
    assert message in done.err and "test_outputs.csv" in done.err
    assert good[1].exists() and bad[1].exists()
    assert {path.name for path in tmp_path.iterdir()} == {"S:stim=1", "bad"}


@pytest.mark.parametrize(
    ("responses", "rows", "message"),
    [
        (tensors(seed=1), None, "not the classifier's top unit"),
        (changed("V1", torch.inf), None, "'V1' holds NaN or inf"),
        (None, pd.concat([ROWS, ROWS[:3]]), "repeats 3 rows"),
    ],
)
def test_doubtful_input_warns(cli, tmp_path, responses, rows, message):
    done = cli("process", *write(tmp_path / "a", responses, rows))
    assert done.status == 0 and message in done.err


def test_pairs_that_disagree_or_cannot_be_told_apart(cli, tmp_path):
    one, two = write(tmp_path / "S:stim=1"), write(tmp_path / "S:stim=2")
    for flags in ([*one[:2], *two[2:]], [*one[:2], *two[2:], *two[:2], *one[2:]]):
        done = cli("process", *flags)
        assert done.status == 2 and "disagree on stim (1 and 2)" in done.err
    assert "same parameters" in cli("process", *one, *two).err
    assert cli("process", *one, *two, "--parameter", "stim").err == ""


@pytest.mark.parametrize("globbed", [False, True])
def test_missing_pairs_are_skipped_on_request_and_their_responses_stay(cli, tmp_path, globbed):
    pairs = [write(tmp_path / f"S:stim={stim}") for stim in range(3)]
    gone = [pairs[0][3], pairs[2][1]]
    for path in gone:
        path.unlink()
    flags = ["--parameter", "stim", "--remove_input_responses", "True", "--json"]
    for flag, path in (part for pair in pairs for part in (pair[:2], pair[2:])):
        flags += [] if globbed and path in gone else [flag, path]
    done = cli("process", *flags)
    assert done.status == 2 and all(str(path) in done.err for path in gone)
    done = cli("process", *flags, "--fail_on_missing_inputs", "False")
    report = json.loads(done.out)
    assert sorted(report["skipped"]) == list(map(str, gone))
    assert report["removed"] == [str(pairs[1][1])]
    assert pairs[0][1].exists() and not pairs[1][1].exists()
    assert pd.read_csv("test_data.csv").stim.unique().tolist() == [1]


def test_responses_that_were_not_named_are_neither_read_nor_removed(cli, tmp_path):
    one, two = write(tmp_path / "a"), write(tmp_path / "b")
    flags = ["--remove_input_responses", "--fail_on_missing_inputs", "false"]
    assert "from 1 of 2 inputs" in cli("process", *one, *two[2:], *flags).out
    assert two[1].exists()


def test_a_full_disk_keeps_the_responses_and_the_old_table(cli, tmp_path, monkeypatch):
    def write_until_full(path, rows):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tables, "write_csv", write_until_full)
    flags = write(tmp_path / "a")
    Path("test_data.csv").write_text("old")
    assert cli("process", *flags, "--remove_input_responses", "True").status == 2
    assert flags[1].exists() and Path("test_data.csv").read_text() == "old"


def test_the_table_never_replaces_an_input(cli, tmp_path):
    flags = write(tmp_path / "a")
    assert "an input" in cli("process", *flags, "--output", flags[3]).err
    assert_same(pd.read_csv(flags[3]), ROWS)


def test_outputs_saved_by_a_spreadsheet_give_the_same_table(table, tmp_path):
    flags = write(tmp_path / "a")
    wanted = table(*flags)
    saved = ROWS.astype(float).rename(columns=lambda name: name.replace("_", " ").title())
    saved.to_csv(flags[3], sep=";", decimal=",", encoding="utf-8-sig")
    assert_same(table(*flags), wanted)
