"""Verdicts that monitoring and `mlflow.genai.evaluate` have already put on traces."""
