"""What we keep in MLflow: runs, metrics, artifacts and links."""
