"""Building, copying, identifying and registering judges."""
