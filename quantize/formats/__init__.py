"""Readers and writers for image and palette file formats."""
