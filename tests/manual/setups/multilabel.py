"""A text model with two labels in the folder `emotions`, and a table of comments for it."""

import pandas as pd
from sources.tiny_transformers import TEXTS, bert, save

head = {"num_labels": 2, "id2label": {0: "joy", 1: "anger"}}
save(bert(problem_type="multi_label_classification", **head), folder="emotions")
comments = pd.DataFrame({"text": TEXTS, "joy": [0, 1] * 6, "anger": [0, 0, 1] * 4})
comments.to_csv("comments.csv", index=False)
