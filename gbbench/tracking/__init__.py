"""The package's only use of MLflow."""
