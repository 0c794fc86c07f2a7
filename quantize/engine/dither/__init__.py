"""Dithering: remapping that mixes palette entries to approximate the colors between them."""
