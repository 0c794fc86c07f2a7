"""Metrics that compare a quantized image with its original."""
