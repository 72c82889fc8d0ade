"""Arrays in, estimates out. No MLflow and no I/O."""
