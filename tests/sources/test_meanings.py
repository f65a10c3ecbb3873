"""A file means what its owner meant; where two readings fit, the run has a check."""

import json

import numpy as np
import pytest
from sklearn import metrics

import honesteval as he
from honesteval.core.checks import LATER_CHECKS

RNG = np.random.default_rng(0)
P = RNG.uniform(0.01, 0.99, 200)
Y = (RNG.random(200) < P).astype(int)
ACCURACY = np.mean((P > 0.5) == Y)
LOGIT = np.log(P / (1 - P))
HEIGHT, WEIGHT = RNG.normal(100, 10, (2, 200))


def csv(header, *columns):
    return "|".join([header, *(",".join(map(str, row)) for row in zip(*columns, strict=True))])


class Scored:
    def __init__(self, path):
        self.result = he.load(path)
        self.values = {key: score.value for key, score in self.result.metrics.items()}
        self.classes = self.result.provenance["data"].get("classes")
        self.doubts = {c.code: c.message for c in self.result.checks if c.code in LATER_CHECKS}


@pytest.fixture
def attempt(cli, tmp_path, monkeypatch):
    """A table is written with | for a new line."""
    monkeypatch.setattr("honesteval.report.files.write_exhibits", lambda *arguments: None)

    def run(file, *flags):
        if "|" in str(file):
            (tmp_path / "p.csv").write_text(file.replace("|", "\n"), encoding="utf-8")
            file = "p.csv"
        return cli("score", file, *flags, "--no-intervals", "--tracking", "none")

    return run


@pytest.fixture
def score(attempt, tmp_path):
    def run(file, *flags):
        out = tmp_path / f"run{len(list(tmp_path.glob('run*')))}"
        outcome = attempt(file, *flags, "--out", out)
        assert outcome.status == 0, outcome.err
        return Scored(out)

    return run


@pytest.mark.parametrize(
    ("table", "accuracy", "doubted"),
    [
        ("y,pred|042,42|42,042|100,100|100,100", 0.5, True),
        ("y,pred|250.0,250.00|250.00,250.0|401.9,401.9|401.9,401.9", 0.5, True),
        ("y,pred|250,250.0|250.0,250.0|401.9,401.9|401.9,401.9", 0.75, True),
        ("y,pred|042,42|042,042|100,100|100,100", 0.75, True),
        ("y,p_042,p_42|042,.9,.1|042,.8,.2", 1, False),
        ("y,pred|1,1.0|0,0.0|0,-0.0|0,1.0", 0.75, False),
        ("y,pred|01,01|02,02", 1, False),
        ("y,pred|042,42|100,100", 1, True),
        ("y,pred|1,1|0,0|1.0,1|0.0,0", 1, True),
        ("y,pred|tea,tea.|tea,tea|milk,milk|milk,milk", 0.75, True),
        ("y,pred|tea,Tea|tea,tea|milk,milk|milk,milk", 0.75, True),
        ("y,pred|C,C|C++,C++|A+,A-|A-,A-", 0.75, False),
        ("y,pred|café,café|cafÃ©,cafÃ©", 1, True),
        ("y,pred|0,0|1,1|#DIV/0!,1|1,1", 0.75, True),
        ("y,pred|0,0|1,1|other,other|1,1", 1, False),
        ("y,pred|O B-PER,O B-PER|O O,O B-PER", 0.5, True),
    ],
)
def test_spellings_of_labels(score, table, accuracy, doubted):
    run = score(table, "--task", "classification")
    assert run.values["cls/Acc"] == accuracy
    assert list(run.doubts) == ["ambiguous-classes"] * doubted


@pytest.mark.parametrize(("classes", "accuracy"), [("42,100", 1), ("042,42,100", 0.5)])
def test_declared_classes_settle_the_spellings(score, classes, accuracy):
    run = score("y,pred|042,42|42,042|100,100|100,100", "--classes", classes)
    assert (run.values["cls/Acc"], run.doubts) == (accuracy, {})


@pytest.mark.parametrize(
    "table",
    [
        csv("y,prob_yes,prob_no", Y, P, 1 - P),
        csv("y,prob_no,prob_yes", Y, 1 - P, P),
        csv("y,prob_True,prob_False", Y, P, 1 - P),
        csv("y,Y_prob,N_prob", Y, P, 1 - P),
        csv("y,logit_pos,logit_neg", 2 * Y - 1, LOGIT / 2, -LOGIT / 2),
        csv("y,logit_ham,logit_spam", Y, -LOGIT / 2, LOGIT / 2),
        csv("y,logprob_yes", np.array(["no", "yes"])[Y], np.log(P)),
        csv("y,log_proba_0", Y, np.log(1 - P)),
        csv("y,logprob_yes,logprob_no", Y, np.log(P), np.log(1 - P)),
    ],
    ids=lambda table: table.partition("|")[0],
)
def test_scores_go_with_the_class_that_they_name(score, table):
    run = score(table)
    assert (run.values["cls/Acc"], run.doubts) == (ACCURACY, {})
    assert run.values["cls/NLL"] == pytest.approx(metrics.log_loss(Y, P))
    assert run.values["cls/AUPR"] == pytest.approx(metrics.average_precision_score(Y, P))


def test_declared_classes_are_in_index_order_whatever_they_are_called(score):
    run = score(csv("y,prob_yes,prob_no", 1 - Y, P, 1 - P), "--classes", "yes,no")
    assert (run.values["cls/Acc"], run.doubts) == (ACCURACY, {})


@pytest.mark.parametrize(
    ("table", "flags", "remedy"),
    [
        (csv("y,logit_a,logit_b", Y, LOGIT, 2 * LOGIT), "", "--logits logit_a"),
        (csv("y,logit_0,logit_1", Y, LOGIT, 2 * LOGIT), "", "--logits logit_1"),
        (csv("y,logit_1,logit_2,logit_3", Y, LOGIT, LOGIT, LOGIT), "", "--logits logit_1"),
        (csv("y,prob_spam,prob_ham", Y, P, 1 - P), "", "--classes ham,spam"),
        (csv("y,logprob", Y, np.log(P)), "--logits logprob", "--probs logprob"),
        (csv("y,logprob", Y, LOGIT), "", "--logits logprob"),
        (csv("y,pred,p_0,p_1", Y, Y, 1 - P, P), "", "--probs p_0,p_1"),
    ],
    ids=lambda value: value.partition("|")[0],
)
def test_doubtful_columns_get_a_check_that_a_flag_settles(score, table, flags, remedy):
    assert remedy.split()[0] in score(table, *flags.split()).doubts["ambiguous-columns"]
    run = score(table, *remedy.split())
    assert (run.values["cls/Acc"], run.doubts) == (ACCURACY, {})


@pytest.mark.parametrize(
    ("names", "flag", "is_paired"),
    [
        ("pred_weight_kg,pred_height_cm", "pred_*", True),
        ("predWeight,predHeight", "pred*", True),
        ("pred_weight_kg,pred_height_cm", "pred_height_cm,pred_weight_kg", True),
        ("pred_weight_kg,pred_height_cm", "pred_weight_kg,pred_height_cm", False),
        ("pred_0,pred_1", "pred_*", False),
        ("pred_0,pred_1", "pred_1,pred_0", True),
    ],
)
def test_outputs_are_paired_or_get_a_check(score, names, flag, is_paired):
    table = csv(f"height,weight,{names}", HEIGHT, WEIGHT, WEIGHT + 1, HEIGHT + 1)
    run = score(table, "--target", "height,weight", "--pred", flag)
    assert (run.values["reg/MAE"] == pytest.approx(1)) == is_paired
    assert list(run.doubts) == ([] if is_paired else ["ambiguous-columns"])


@pytest.mark.parametrize("ignored", [0, 1, 3, 5])
@pytest.mark.parametrize("with_scores", [False, True])
def test_ignore_index_is_a_label_of_the_file(score, ignored, with_scores):
    y, predicted = np.array([1, 2, 3, 4, 5, 4, 2]), np.array([1, 2, 3, 4, 5, 5, 3])
    scores = (np.eye(5)[predicted - 1] * 0.5 + 0.1).T
    table = csv("y,p1,p2,p3,p4,p5", y, *scores) if with_scores else csv("y,pred", y, predicted)
    run, kept = score(table, f"ignore_index={ignored}"), y != ignored
    f1 = metrics.f1_score(y[kept], predicted[kept], labels=np.unique(y[kept]), average="macro")
    assert "0" not in run.classes
    assert run.values["cls/MacroF1"] == pytest.approx(f1)
    assert run.values["cls/Acc"] == pytest.approx(np.mean((y == predicted)[kept]))


def test_an_ignored_label_that_is_predicted_only_for_ignored_rows_is_no_class(score):
    assert score("y,pred|0,0|1,1|255,255", "ignore_index=255").classes == ["0", "1"]


@pytest.mark.parametrize(
    ("header", "flags"),
    [
        ('"","p_hat","hard",""', "--probs p_hat --target column4"),
        ('"","X1","X1","truth"', "--probs column2"),
        ("n,y,y,y", "--pred column3 --target column4"),
        ("n,,,", "--probs column2 --target column4"),
        ("n,p,hard,truth", "--probs column2 --target column4"),
    ],
)
def test_any_column_is_found_by_its_place(score, header, flags):
    run = score(csv(header, range(100, 300), P, (P > 0.5) * 1, Y), *flags.split())
    assert (run.values["cls/Acc"], run.result.metrics["cls/Acc"].n) == (ACCURACY, 200)
    assert not run.doubts


@pytest.mark.parametrize(
    ("table", "flags", "message"),
    [
        ("cat,dog|cat,cat|dog,dog", "--target column1 --pred column2", "looks like a sample"),
        ("id,y,pred|1,1.5,1|2,2.5,2|Total,4,3", "", "starts with 'Total'"),
        (",id,y,pred|0,a,1.5,1|1,b,2.5,2|2,Mean,2,1.5|3,Std,.5,.5", "", "starts with 'Mean'"),
        ("y,pred|1.5,1|2.5,2|3.5,3|7.5,6", "", "row 5 of p.csv is the sum"),
        ("y,pred|a,a|y,pred|b,b", "", "repeats the header"),
        ('text,y,pred|"opens,a,a|closes",b,b|last,a,a', "", "inside the quotes"),
        ("id,y,pred|1,a,a|1,b,b|2,a,a", "", "--group id"),
    ],
)
def test_doubtful_rows_get_a_check(score, table, flags, message):
    assert message in score(table, *flags.split()).doubts["ambiguous-rows"]


def test_a_fault_in_a_row_of_totals_says_to_delete_it(attempt):
    remedy = attempt("y,score|0,.2|1,.9|Total,1.1").err.splitlines()[-1]
    assert remedy.startswith("First, row 4 of p.csv starts with 'Total'; if it is no sample, del")


def test_predictions_for_part_of_the_labels(attempt, score, tmp_path):
    (tmp_path / "labels.csv").write_text("id,y,site\n1,a,u\n2,c,v\n3,b,w\n4,,x\n")
    table, flags = "id,pred|3,b|1,a", ("--labels", "labels.csv", "--metadata", "site")
    assert "--subset" in attempt(table, *flags).err
    run = score(table, *flags, "--subset")
    assert (run.values["cls/MacroF1"], run.classes) == (1, ["a", "b"])
    assert set(run.result.slices["site"]) == {"u", "w"}
    assert run.result.provenance["labels_file"]["n_unpredicted"] == 2
    assert "no label" in attempt("id,pred|3,b|9,a", *flags, "--subset").err
    assert "no files were joined" in attempt("y,pred|a,a|b,b", "--subset").err


def test_maps_in_two_files_are_joined_on_their_ids(score, tmp_path):
    maps = np.arange(3).reshape(3, 1, 1) * np.ones((3, 2, 2), int)
    np.savez(tmp_path / "truth.npz", ids=[7, 8, 9], target=maps)
    np.savez(tmp_path / "all.npz", ids=[9, 8, 7], pred=maps[::-1])
    np.savez(tmp_path / "part.npz", ids=[8, 7], pred=maps[[1, 0]])
    np.savez(tmp_path / "each_truth.npz", target_a=maps[0], target_b=maps[1], target_c=maps[2])
    np.savez(tmp_path / "each.npz", pred_a=maps[0], pred_b=maps[1])
    for words in (
        "all.npz --labels truth.npz",
        "part.npz --labels truth.npz --subset",
        "each.npz --labels each_truth.npz --subset",
    ):
        assert score(*words.split(), "--task", "segmentation").values["seg/mIoU"] == 1


def test_pairing_in_order_beside_ids_gets_a_check(score, tmp_path):
    np.save(tmp_path / "p.npy", [[0.9, 0.1], [0.2, 0.8]])
    (tmp_path / "labels.csv").write_text("id,y\n2,0\n1,1\n")
    assert "--same-order" in score("p.npy", "--labels", "labels.csv").doubts["ambiguous-rows"]
    assert not score("p.npy", "--labels", "labels.csv", "--same-order").doubts


def test_black_and_white_masks_get_a_check(score, tmp_path):
    np.savez(tmp_path / "m.npz", target=[[0, 255], [0, 255]], pred=[[0, 0], [0, 0]])
    assert list(score("m.npz", "--task", "segmentation").doubts) == ["ambiguous-classes"]
    assert not score("m.npz", "--task", "segmentation", "ignore_index=255").doubts


def test_a_header_of_too_many_classes_is_refused_before_its_columns_are_read(attempt, monkeypatch):
    monkeypatch.setattr("honesteval.tasks.classification.files.score_columns.MAX_CLASSES", 3)
    outcome = attempt("y,c0,c1,c2,c3|0,not,read,at,all|1,,,,")
    assert "4 columns for scores, and the limit is 3 classes" in outcome.err


def test_a_line_break_in_a_slice_keeps_the_table_whole(attempt):
    rows = [json.dumps({"y": y, "pred": y, "site": "north\nwing"}) for y in "ab"]
    lines = attempt("|".join(rows), "--metadata", "site").out.splitlines()
    (line,) = (line for line in lines if line.startswith("north"))
    assert line.split()[:2] == [r"north\nwing", "1.0000"]


@pytest.mark.parametrize(
    "words",
    [
        *(f"tables/{name}.csv" for name in ("crabnet_test", "hpc_cv", "mljar_iris")),
        *(f"tables/{name}.csv" for name in ("top1_resnet110_c10", "two_class_example")),
        *(f"cifar10/{name}.npz" for name in ("cleanlab", "lenet5", "wideresnet")),
        "sst2/distilbert_dev_logits.npz",
        "sst2/dev.tsv --target label --pred label --labels {}/sst2/dev.tsv --same-order",
        "regression/concrete.csv --target compressive_strength --pred cement",
        "dense/coco40.npz --task segmentation",
        "dense/motorcycle.npz --task pixel_regression",
        "dense/nuclei.npz --task instance_segmentation",
    ],
    ids=lambda words: words.split()[0],
)
def test_healthy_real_files_raise_no_doubt(score, real_data, words):
    name, *flags = (word.format(real_data) for word in words.split())
    assert score(real_data / name, *flags).doubts == {}
