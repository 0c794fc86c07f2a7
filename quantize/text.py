"""Format numbers and user-supplied strings for display."""

from __future__ import annotations

import unicodedata

# Control characters, surrogates (undecodable bytes), and line and paragraph separators.
_UNSAFE_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")
_BIDI_CONTROLS = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"


def escape_unprintable(text: str) -> str:
    """Escape the characters of `text` that a terminal would interpret or that cannot be encoded."""
    if text.isprintable():
        return text
    return "".join(
        ascii(character)[1:-1]
        if character in _BIDI_CONTROLS or unicodedata.category(character) in _UNSAFE_CATEGORIES
        else character
        for character in text
    )


def format_byte_size(byte_count: int) -> str:
    if byte_count < 1000:
        return f"{byte_count} B"
    if byte_count < 999_950:  # Larger counts would round to "1000.0 kB".
        return f"{byte_count / 1e3:.1f} kB"
    return f"{byte_count / 1e6:.2f} MB"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
