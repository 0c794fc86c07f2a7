"""Batch processing. All paths are planned first; workers compute, and only the caller writes."""
