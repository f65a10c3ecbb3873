"""From the bytes of a file that a user saved to its text."""

# Among all encodings, a short table of names is too little to go by.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def decoded(data: bytes) -> tuple[str, str] | None:
    """The text without a byte order mark, and its encoding; None if it is no text."""
    import chardet

    sample = data.removesuffix(b"\x1a")  # old programs end a text with Ctrl-Z
    found = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)[
        "encoding"
    ]
    if found is None:
        return None
    name = found.lower().removesuffix("-sig").replace("ascii", "utf-8")
    return data.decode(found, "replace").replace("\ufeff", ""), name
