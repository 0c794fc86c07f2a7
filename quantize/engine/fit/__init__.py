"""Choosing a palette for a histogram."""
