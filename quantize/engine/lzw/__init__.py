"""Choosing indices by what they cost GIF's LZW coder, and by how long they stay on screen."""
