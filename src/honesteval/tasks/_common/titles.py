"""What the report calls the families and the metrics that several tasks have."""

UNCERTAINTY_FAMILIES = {
    "cal/": "Calibration",
    "sc/": "Selective prediction",
    "ood/": "Out-of-distribution detection",
    "ens_": "Ensemble",
}
UNCERTAINTY_WORDS = {
    "cal/ECE": "expected calibration error",
    "cal/QCE": "quantile calibration error",
    "ood/AUROC": "out-of-distribution AUROC",
}
