"""One module for each verb, with its frozen result."""
