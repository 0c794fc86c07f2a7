"""Adaptation of an image to a fixed palette: tones, hues, mixtures and text strokes."""
