"""The numeric pipeline: arrays in, arrays out."""
