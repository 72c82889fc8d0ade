"""The steps of an alignment: write candidates, try them, choose, and verify."""
