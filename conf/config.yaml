# Every key and its default: docs/configuration.md. No override needs a "+".
defaults:
  - _self_
  - model: digits_cnn
  - data: digits
  - evaluator: classification
  - tracking: mlflow
  - experiment: null

seed: 0
snapshot: true
resume: null

hydra:
  run:
    dir: outputs/${hydra.job.name}
  sweep:
    dir: outputs/${hydra.job.name}
  help:
    template: |
      python -m honesteval.run [-m] [--config-dir DIR] [GROUP=CHOICE ...] [KEY=VALUE ...]

      Evaluates a model on a data set, saves the run under outputs/ and logs it to MLflow.
      With -m, values separated by commas make a sweep.

      $APP_CONFIG_GROUPS
      Common keys:
        model.checkpoint  model.repo  model.net._target_
        data.path  data.split  data.batch_size  data.limit  data.dataset._target_
        evaluator.metrics  evaluator.intervals  evaluator.strict  evaluator.device
        tracking.uri  tracking.experiment  seed  snapshot  resume

      The config so far:
      $CONFIG
