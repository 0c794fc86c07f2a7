"""Choosing EncodeParams for a job, and the strategies for a target. Only this package does."""
