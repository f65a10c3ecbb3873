import numpy as np
from contract.case import Case
from contract.cases_segmentation import as_lists
from contract.oracles import under

import honesteval as he

WORDS = ("a", "ice", "thé", "港口", "salt water", " fog ", "a long way round")


def draw(seed, n=40, counts=(2, 3, 5)):
    """The log-likelihoods of each question, some of them tied, and the questions."""
    rng = np.random.default_rng(seed)
    scores, questions = [], []
    for count in rng.choice(counts, n):
        label, choices = int(rng.integers(count)), rng.choice(WORDS, count, replace=False).tolist()
        scores.append((3 * np.eye(count)[label] - rng.uniform(4, 12, count)).round())
        questions.append({"choices": choices, "label": label})
    return scores, questions


def labels_alone(seed):
    scores, questions = draw(seed, counts=(4,))
    return np.stack(scores), np.array([question["label"] for question in questions])


def accuracy(scores, labels):
    answers = [list(own).index(max(own)) for own in scores]
    return sum(answer == label for answer, label in zip(answers, labels, strict=True)) / len(labels)


def of_questions(scores, questions):
    labels = [question["label"] for question in questions]
    by_character = [
        [score / len(choice) for score, choice in zip(own, question["choices"], strict=True)]
        for own, question in zip(scores, questions, strict=True)
    ]
    return {"mc/Acc": accuracy(scores, labels), "mc/AccNorm": accuracy(by_character, labels)}


CASES = [
    Case(
        "questions",
        he.MultipleChoice(),
        lambda: {"test": draw(0), "shift": draw(1, 20)},
        lambda sets: of_questions(*sets["test"]) | under("shift/", of_questions(*sets["shift"])),
        collate=as_lists,
    ),
    Case(
        "labels",
        he.MultipleChoice(),
        lambda: {"test": labels_alone(2)},
        lambda sets: {"mc/Acc": accuracy(*sets["test"])},
    ),
]
