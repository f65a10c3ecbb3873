"""The command line and the Hydra app. Only this package imports Hydra."""
