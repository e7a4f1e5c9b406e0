"""Text that is safe to print."""

_CONTROLS = {
    code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0)) if chr(code) not in "\n\t"
}


def printable(text: str) -> str:
    """With the characters that a terminal would obey spelled out, as a name may hold them."""
    return text.translate(_CONTROLS)
