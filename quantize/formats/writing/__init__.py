"""Encoders from an IndexedImage to the bytes of an output file."""
