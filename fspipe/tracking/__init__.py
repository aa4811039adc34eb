"""The run folder and MLflow."""
