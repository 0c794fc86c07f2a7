"""Decoding any input into a Raster of 8-bit sRGB pixels, with its orientation applied."""
