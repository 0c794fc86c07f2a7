"""Searching for the smallest file at a quality, or the best score within a size."""
