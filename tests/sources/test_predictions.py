"""Which column is taken for what. The numbers that follow are tested with the command."""

import re

import numpy as np
import pytest

from honesteval import EvaluationWarning, InputError
from honesteval.app.prediction_files import read_predictions
from honesteval.sources.files.prediction_file import FileFlags


@pytest.fixture
def read(tmp_path):
    """A table is written with | for a new line; a dict is written as arrays."""

    def write(name, content):
        if isinstance(content, str):
            (path := tmp_path / f"{name}.csv").write_text(content.replace("|", "\n"))
        elif isinstance(content, dict):
            np.savez(path := tmp_path / f"{name}.npz", **content)
        else:
            np.save(path := tmp_path / f"{name}.npy", content)
        return str(path)

    def reading(content, labels=None, options=(), **flags):
        labels = None if labels is None else write("labels", labels)
        return read_predictions(
            write("p", content), FileFlags(labels=labels, **flags), dict(options)
        )

    return reading


def given(reading):
    return {name: np.asarray(value).tolist() for name, value in reading.arguments.items()}


@pytest.mark.parametrize(
    "header",
    [
        *("prob_spam,prob_ham", ".pred_spam,.pred_ham", "spam,ham", "P(spam),P(ham)", "SPAM,Ham"),
        *("spam_prob,ham_prob", "Probability Spam,Probability Ham", "bert: spam,bert: ham"),
        *("prediction_spam,prediction_ham", "y_proba_spam,y_proba_ham", "score_spam,score_ham"),
    ],
)
def test_probability_columns_are_matched_by_name(read, header):
    reading = read(f"fold,weight,label,{header}|1,0.5,ham,0.1,0.9|2,0.7,spam,0.8,0.2")
    assert reading.options == {"n_classes": 2, "class_names": ["spam", "ham"], "positive": 0}
    assert given(reading) == {"probs": [[0.1, 0.9], [0.8, 0.2]], "targets": [1, 0]}


@pytest.mark.parametrize(
    ("content", "flags", "classes", "expected"),
    [
        ("y,b,a,c|a,.1,.8,.1|b,.6,.3,.1", {}, "b a c", {"targets": [1, 0]}),
        ("y,rate,u,v|0,.001,.9,.1|1,.001,.3,.7", {}, "u v", {"targets": [0, 1]}),
        ("y,pred_0,pred_1|0,.9,.1", {}, "0 1", {"probs": [[0.9, 0.1]]}),
        ("y,pred|None,NA|NA,NA", {}, "NA None", {"targets": [1, 0]}),
        ("y,NA,None|None,.1,.9|NA,.6,.4", {}, "NA None", {"targets": [1, 0]}),
        ("y,p_1,p_0|0,.1,.9|1,.8,.2", {}, "0 1", {"probs": [[0.9, 0.1], [0.2, 0.8]]}),
        ("0,1,y|.1,.9,1|.8,.2,0", {}, "0 1", {"targets": [1, 0]}),
        ("y,p1,p2,p3|1,.8,.1,.1|2,.1,.8,.1", {}, "1 2 3", {"targets": [0, 1]}),
        ("y,p1,p2,p3|0,.8,.1,.1|2,.1,.1,.8", {}, "1 2 3", {"targets": [0, 2]}),
        ("y,p_1,p_-1|-1,.2,.8|1,.7,.3", {}, "-1 1", {"probs": [[0.8, 0.2], [0.3, 0.7]]}),
        ("y,p0,p1|True,.2,.8|False,.7,.3", {}, "0 1", {"targets": [1, 0]}),
        ("y,prob_yes,prob_no|True,.8,.2|False,.3,.7", {}, "yes no", {"targets": [0, 1]}),
        ("y,prob_0|yes,.2|no,.7", {"positive": "no"}, "yes no", {"targets": [0, 1]}),
        ("y,prob_negative|1,.25|0,.75", {}, "0 1", {"probs": [[0.25, 0.75], [0.75, 0.25]]}),
        (
            "y,c0,c2,c1|1,.1,.2,.7|2,.1,.8,.1",
            {},
            "0 1 2",
            {"probs": [[0.1, 0.7, 0.2], [0.1, 0.1, 0.8]]},
        ),
        (",y,pred|a.png,u,u|b.png,v,v|c.png,v,w", {}, "u v w", {"targets": [0, 1, 1]}),
        ("y,logit_0,logit_1|1,-1,2|0,3,1", {}, "0 1", {"logits": [[-1, 2], [3, 1]]}),
        ("y,u,v|1,-1,2|0,3,1", {"logits": "V,u"}, "v u", {"logits": [[2, -1], [1, 3]]}),
        ("y,p_a,p_b|a,.9,.1", {"classes": ["b", "a"]}, "b a", {"probs": [[0.1, 0.9]]}),
        ("y,p0,p1|a,.9,.1", {"classes": ["b", "a"]}, "b a", {"targets": [1]}),
        ('y,probs|1,"[0.2, 0.8]"|0,"[0.6, 0.4]"', {}, "0 1", {"probs": [[0.2, 0.8], [0.6, 0.4]]}),
        (
            "y,p0,p1|-1,.2,.8|1,.7,.3",
            {"options": {"ignore_index": -1}},
            "0 1",
            {"targets": [-1, 1]},
        ),
        # One score.
        ("y,score|0,.25|1,.75", {}, "0 1", {"probs": [0.25, 0.75]}),
        ("y_true,y_pred|0,.25|1,.75", {}, "0 1", {"probs": [0.25, 0.75]}),
        ("y,logit|-1,-2|1,3", {}, "-1 1", {"logits": [-2, 3], "targets": [0, 1]}),
        ("y,prob|no,.25|yes,.75", {}, "no yes", {"targets": [0, 1]}),
        ("y,prob_ham|spam,.25|ham,.75", {}, "spam ham", {"targets": [0, 1]}),
        ("y,prob|b,.25|a,.75", {"positive": "a"}, "b a", {"targets": [0, 1]}),
        ("y,prob|1,.25|0,.75", {"positive": "0"}, "0 1", {"probs": [[0.25, 0.75], [0.75, 0.25]]}),
        ("y,p_0|1,.25|0,.75", {}, "0 1", {"probs": [[0.25, 0.75], [0.75, 0.25]]}),
        ("y,pred,score|0,0,.25|0,1,.75", {}, "0 1", {"probs": [0.25, 0.75]}),
        # Labels, perhaps with a confidence.
        ("y,pred,score|0,0,.9|0,1,.7|1,0,.6", {}, "0 1", {"confidence": [0.9, 0.7, 0.6]}),
        ("y,pred,prob|a,a,.4|b,c,.7", {}, "a b c", {"confidence": [0.4, 0.7]}),
        ("y,pred|1,1|3,5", {}, "1 3 5", {"targets": [0, 1], "predictions": [0, 2]}),
        ("y,pred|1,1|2,1", {"options": {"n_classes": 4}}, "0 1 2 3", {"targets": [1, 2]}),
        ("y,pred|cat,CAT|dog,CAT", {}, "cat dog", {"predictions": [0, 0]}),
        ("y,pred|TRUE,1|FALSE,1", {}, "0 1", {"targets": [1, 0], "predictions": [1, 1]}),
        ("y,pred|a,1|b,0", {"classes": ["b", "a"]}, "b a", {"predictions": [1, 0]}),
        ("y,pred,a,b|a,b,1,0|b,b,0,1", {}, "a b", {"predictions": [1, 1]}),
        ("y,pred,pred_time|a,b,12|b,b,7", {}, "a b", {"predictions": [1, 1]}),
        (
            "y,pred,p_a,p_b|a,b,.9,.1",
            {"pred": "pred", "classes": "ab"},
            "a b",
            {"predictions": [1]},
        ),
        # Arrays.
        ({"y": [True, False], "scores": [0.75, 0.25]}, {}, "0 1", {"targets": [1, 0]}),
        ({"y": ["b"], "probs": [[0.25, 0.75]], "classes": ["b", "a"]}, {}, "b a", {"targets": [0]}),
        ({"label_ids": [[1]], "predictions": [[0.25, 0.75]]}, {}, "0 1", {"targets": [1]}),
        (np.array([[0.25, 0.75]]), {"labels": np.array([1])}, "0 1", {"probs": [[0.25, 0.75]]}),
    ],
)
def test_what_a_classifiers_file_holds(read, content, flags, classes, expected):
    reading = read(content, **flags)
    assert reading.task == "classification"
    assert reading.options["class_names"] == classes.split()
    assert {name: given(reading).get(name) for name in expected} == expected


@pytest.mark.parametrize(
    ("content", "flags", "expected"),
    [
        ("y,pred|1.5,1|2.5,3", {}, [1, 3]),
        ("actual,predicted|10,11.5|20,19.5|30,31.5", {}, [11.5, 19.5, 31.5]),
        ("y,pred|1,1|2,3", {"task": "regression"}, [1, 3]),
        ("a,b,u,v|1.5,2.5,1,2", {"target": "a,b", "pred": "u,v"}, [[1, 2]]),
        ("y,mean,sigma|1.5,1,2", {}, {"loc": [1], "scale": [2]}),
        ("y,m,b|1.5,1,2", {"params": "loc=m,scale=b"}, {"loc": [1], "scale": [2]}),
        ({"y": [[1.5, 2.5]], "pred": [[1, 2]]}, {}, [[1, 2]]),
    ],
)
def test_what_a_regressors_file_holds(read, content, flags, expected):
    reading = read(content, **flags)
    assert reading.task == "regression"
    np.testing.assert_equal(reading.arguments["predictions"], expected)


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("id,price|1,2.5", {}, "no labels were found .* 'id', 'price'.\n.*--target.*--labels"),
        ("y,other|1,a", {}, "no predictions were found.*\n.*--probs"),
        ("target,label,score|1,1,.9", {}, "'label', 'target' could each .*\n.*--target"),
        ("target,label,score|1,1,.9|0,0,.8", {"target": "target"}, "confidence in 'label'"),
        ("y,pred,prediction|1,1,0", {}, "could each be meant.*\nGive --pred"),
        ("y,pred-0,pred-1|1.5,1,0", {}, "could each be meant.*\nGive --pred"),
        ("y,a_1,a_2,b_1,b_2|0,.9,.1,.8,.2|1,.3,.7,.4,.6", {}, "several sets of scores"),
        ("y,zero,u,v|0,0,.9,.1|1,0,.3,.7", {}, "several sets of scores"),
        ("y,logit_0,logit_1,logit_max|0,1,2,2", {}, "several sets of scores"),
        ("y,p_a,p_b|b,.9,.1", {"classes": ["b", "x"]}, "would give 'b' the column 'p_a'"),
        ("y,pred|310,295|120,140", {}, "classes or quantities.*\nGive --task"),
        ("y,pred|0,-1.5|1,2.5", {}, "classes or quantities"),
        ("y,score|a,.2|b,.9", {}, "score of 'a' or of 'b'.*\n.*--positive"),
        ("y,score|0,-2|1,.9", {}, "no probabilities .see row 2.*\n.*--logits score"),
        ("y,score|0,.2|1,.9|2,.5", {}, "one score, which needs two classes"),
        ("y,pred,score|0,0,.6|1,1,.9", {}, "--probs score or --confidence score"),
        ("y,a,b|a,1.5,-2|b,0,3", {}, "--logits a,b"),
        ("y,p0,p1,logit0,logit1|0,.5,.5,1,1", {}, "several sets of scores"),
        ("y,p0,p1|cat,.9,.1", {}, "row 2 of .* 'cat' .*\n.*--classes"),
        ("y,p_a,p_b|a,.9,.1|c,.5,.5", {}, "row 3 of .* 'c' .* not one of the 2 classes"),
        ("y,p_a,p_b|1,.9,.1|2,.5,.5", {}, "row 3 of .* '2' .* not one of the 2 classes"),
        ("y,p_a,p_b|a,.9,.1|b,,.5", {}, "row 3 of .* no value in column 'p_a'"),
        ("y,pred|cat,0|dog,1", {}, "no class in common"),
        ("y,pred|0,0|1,1|1000000000,1", {}, "row 4 of .* outside the class indices"),
        ("y,pred|0,0|1,1|1,1000000000", {}, "row 4 of .* outside the class indices"),
        ("y,pred|0,0|1,1|-1,1", {}, "row 4 of .*\n.*ignore_index"),
        ("y,pred,conf|0,0,93|1,1,.5", {}, "row 2 of .* no probability"),
        ("y,pred,std|1.5,1,0", {}, "row 2 of .* not positive"),
        ("y,pred|a,b|b,b", {"positive": "c"}, "unknown positive class"),
        ("y,p,s|1,.5,1", {"probs": "p", "std": "s"}, "--std does not go with classification"),
        ("y,pred|1,0", {"target": "y", "pred": "y"}, "both the target and the prediction"),
        ("id,y,pred|1,0,0|1,1,1", {"id": "id"}, "row 3 of .* as an earlier row"),
        ("id,pred|1,a|2,b", {"labels": "id,y|1,a"}, "1 of the 2 ids .* no label .* row 3"),
        ("id,pred|1,a", {"labels": "id,y|7,b|1,a"}, "1 of the 2 ids .* no prediction: 7"),
        ("y,prob_0|yes,.2|no,.7", {}, "could be the score of"),
        ("pred|a|b", {"labels": "y|a|b"}, "no single id was found.*\n.*--same-order"),
        ("pred|a|b", {"labels": "y|a", "same_order": True}, "1 labels for 2"),
        ({"y": np.eye(2), "probs": np.eye(2)}, {}, "one-hot"),
        ({"y": [0, 1, 1], "probs": np.eye(2)}, {}, "3 labels for 2"),
        ({"y": [0, 1], "logits": [[0, 1], [np.nan, 1]]}, {}, "index 1 of .* nan"),
        ({"y": np.ones((2, 3, 3)), "pred": np.ones((2, 3, 3))}, {}, "Give --task"),
        ({"target_1": [1], "target_2": [1], "pred_1": [1]}, {"task": "segmentation"}, "'2' lack"),
        ({"target": [[10**9]], "pred": [[1]]}, {"task": "segmentation"}, "limit is 100,000"),
    ],
)
def test_what_is_unclear_or_wrong_is_refused_with_a_remedy(read, content, flags, message):
    with pytest.raises(InputError, match=re.compile(message)):
        read(content, **flags)


def test_integer_labels_index_named_columns_with_a_notice(read):
    reading = read("zebra,ant,target|.9,.1,0|.2,.8,1")
    assert given(reading)["targets"] == [0, 1]
    assert "left to right: 0 is zebra, 1 is ant" in reading.notes[-1]


def test_predicted_labels_that_contradict_the_scores_are_pointed_out(read):
    with pytest.warns(EvaluationWarning, match="highest score in 1 rows, first at row 3"):
        read("y,pred,p_a,p_b|a,a,.9,.1|b,b,.6,.4|a,b,.5,.5")


@pytest.mark.parametrize(
    ("predictions", "labels", "flags"),
    [
        ("Id,Kind|7,a|3,b|5,a", "ID,Kind,site|3.0,b,x|5,b,y|7,a,z", {"target": "kind"}),
        ("file,label|g,a|c,b|e,a", "site,file,label|x,c,b|y,e,b|z,g,a", {}),
        ("key,pred|7,a|3,b|5,a", "no,y,site|3,b,x|5,b,y|7,a,z", {"id": "key,no"}),
        ({"ids": [7, 3, 5], "pred": list("aba")}, "id,y,site|3,b,x|5,b,y|7,a,z", {"id": "ids,id"}),
        ("pred|a|b|a", "y,site|a,z|b,x|b,y", {"same_order": True}),
    ],
)
def test_labels_and_groups_come_from_a_second_file(read, predictions, labels, flags):
    arguments = given(read(predictions, labels, group="site", **flags))
    assert (arguments["predictions"], arguments["targets"]) == ([0, 1, 0], [0, 1, 1])
    assert arguments["groups"] == ["z", "x", "y"]


def test_an_id_that_repeats_is_not_used_unasked(read):
    reading = read("id,y,pred|1,a,a|1,b,a")
    assert "ids" not in reading.arguments
    assert "--group" in reading.notes[0]


def test_maps_pair_up_by_the_ids_in_their_names(read):
    maps = {f"target_{i}": np.full((2, i), i) for i in (10, 2)}
    maps |= {f"pred_{i}": np.full((2, i), 255) for i in (2, 10)}
    reading = read(maps, task="segmentation")
    arguments = (reading.arguments[name] for name in ("ids", "targets", "predictions"))
    assert {(i, t.shape[1], p.shape[1]) for i, t, p in zip(*arguments, strict=True)} == {
        (2, 2, 2),
        (10, 10, 10),
    }
    assert reading.options == {"n_classes": 11}


def test_a_real_id_joins_files_before_a_counter_does(read):
    reading = read("index,scan_id,pred|0,b,v|1,a,u", "index,scan_id,y|0,a,u|1,b,v")
    assert given(reading)["targets"] == given(reading)["predictions"] == [1, 0]
    reading = read("index,site_id,pred|1,a,v|0,a,u", "index,site_id,y|0,a,u|1,a,v")
    assert given(reading)["ids"] == [1, 0]
    reading = read("a_id,b_id,pred|2,x,v|1,z,u", "a_id,b_id,y|1,z,u|2,x,v")
    assert given(reading)["targets"] == [1, 0]
    with pytest.raises(InputError, match="no single id"):
        read("a_id,b_id,pred|2,x,v|1,z,u", "a_id,b_id,y|1,x,u|2,z,v")


def test_the_positive_class_does_not_follow_the_scored_column(read):
    assert read("y,prob_0|1,.2|0,.7").options["positive"] == 1


def test_arrays_with_ids_are_not_paired_in_order(read):
    with pytest.raises(InputError, match="--id HERE,THERE"):
        read({"ids": [2, 1], "pred": [0.5, 1.5]}, "id,y|1,1.5|2,0.5")


def test_outputs_pair_by_name(read):
    reading = read("y_a,y_b,pred_b,pred_a|.5,7.5,7.5,.5", target="y_*", pred="pred_*")
    assert given(reading)["predictions"] == [[0.5, 7.5]]
    reading = read("a,b,p_b,p_a,s1,s2|.5,7.5,7.5,.5,1,2", target="a,b", pred="p_*", std="s*")
    assert reading.arguments["predictions"]["scale"].tolist() == [[2, 1]]


def test_points_between_semicolons_may_set_off_thousands(read):
    content = "y;pred|2.873;2.791|950;1.020"
    with pytest.raises(InputError, match="--decimal"):
        read(content, task="regression")
    assert given(read(content, task="regression", decimal=","))["targets"] == [2873, 950]
