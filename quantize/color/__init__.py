"""Packed pixels, color spaces, and colors as text."""
