"""Maps of instance ids, from an array file or with a file each."""

from honesteval.core.doubts import doubt
from honesteval.sources.files.maps.label_map import white_of
from honesteval.sources.files.maps.map_file import MapFile, distinct
from honesteval.sources.files.prediction_file import PredictionFile
from honesteval.tasks._dense import map_cases
from honesteval.tasks._dense.files import read_maps


def read(file: PredictionFile) -> None:
    if not map_cases.holds_cases(file):
        read_maps(file)
        return
    cases = map_cases.open_cases(file)
    map_cases.hand_over(file, cases, MapFile.labels, MapFile.labels)
    sides = {
        "masks": [case.target for case in cases],
        "predictions": [case.prediction for case in cases],
    }
    for noun, maps in sides.items():
        ids = {value for own in maps for value in distinct(own.labels())}
        if white_of(ids) or ids == {0, 1}:
            doubt(
                "ambiguous-target" if noun == "masks" else "ambiguous-output",
                f"the {noun} hold only 0 and {max(ids)}, so all that is marked in one counts as a "
                "single instance. Give each instance an id of its own, as scipy.ndimage.label "
                "does, or use --task segmentation.",
            )
