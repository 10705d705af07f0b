"""Pure functions from a results table to curves, ranks and pages."""
