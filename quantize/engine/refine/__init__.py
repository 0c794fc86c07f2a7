"""Refinement of indices and palette to minimize perceptual distortion + lambda * bits."""
