"""Readers and writers that convert between palette files and lists of swatches."""
