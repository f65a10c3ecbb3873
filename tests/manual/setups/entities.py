"""CoNLL files of the labels, of the predictions, and of both."""

from pathlib import Path

for name, lines in {
    "gold": "to O\nNew B-LOC\nYork I-LOC\n\nfrom O\nOslo B-LOC\n",
    "system": "to O\nNew B-LOC\nYork O\n\nfrom O\nOslo B-LOC\n",
    "both": "to O O\nNew B-LOC B-LOC\nYork I-LOC O\n\nfrom O O\nOslo B-LOC B-LOC\n",
}.items():
    Path(f"{name}.conll").write_text(lines)
