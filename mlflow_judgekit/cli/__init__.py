"""Arguments in, a result printed. Commands import their workflow only when they run."""
