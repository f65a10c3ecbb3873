enabled: true
uri: null  # else MLFLOW_TRACKING_URI, else SQLite at outputs/mlflow.db
experiment: honesteval
