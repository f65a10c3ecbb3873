# A model in MLflow: models:/NAME@ALIAS, models:/NAME/3 or runs:/ID/model. See docs/models.md.
source: mlflow
uri: ???
