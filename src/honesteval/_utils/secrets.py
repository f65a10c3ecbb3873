"""Keeping passwords and tokens out of all that is saved, logged or printed."""

import functools
import os
import re
from collections.abc import Mapping
from typing import Any

MASK = "***"
SHORTEST = 8  # a shorter value of a variable may be in any text by chance
# The last word of a key decides, so that `hf_token` is masked and `max_tokens` is not.
_SECRET_KEY = re.compile(
    r"(^|[._\-]|(?-i:(?<=[a-z])(?=[A-Z])))"
    r"(pass(word|wd|phrase)?|pwd|secret|token|credentials?|auth|authorization|signature|sig"
    r"|(api|access|private|secret|account|license)[_\-]?key(_id)?)$",
    re.IGNORECASE,
)
_HARMLESS_KEY = re.compile(
    r"(pad|eos|bos|cls|sep|unk|mask|class|reg)_token$"
    r"|(?i:(^|[._\-])"
    r"(low|high|band|first|second|last|single|one|two|multi|forward|per)[_\-]?pass$)"
)
_URI_USER = re.compile(r"(?P<scheme>\w://)(?:(?P<user>[^\s:/@]*:)\S*|[^\s:/@]+)@")
_ASSIGNMENT = re.compile(
    r"(?<![\w.\-/@])(?P<key>[\w.\-]+)(?:=|: ?)(?P<value>(?:Bearer |Basic )?[^\s&;,{}\[\]]+)"
)


def is_secret(key: object) -> bool:
    return bool(_SECRET_KEY.search(str(key))) and not _HARMLESS_KEY.search(str(key))


@functools.lru_cache(maxsize=1)
def _secrets_in(variables: tuple[tuple[str, str], ...]) -> list[str]:
    # $PWD and $GOOGLE_APPLICATION_CREDENTIALS are paths, which other paths begin with.
    long = [value for name, value in variables if is_secret(name) and len(value) >= SHORTEST]
    return [value for value in long if not os.path.exists(value)]  # noqa: PTH110


def mask_text(text: str) -> str:
    """Masks the password in a URI, and the value in `token=...` or `{password: ...}`."""
    for known in _secrets_in(tuple(os.environ.items())) if len(text) >= SHORTEST else ():
        text = text.replace(known, MASK)
    key, sign, value = text.partition("=")
    if sign and value and is_secret(key) and not re.search(r"[\s/]", key):
        return text if value.startswith("${") else f"{key}={MASK}"
    text = _URI_USER.sub(lambda m: f"{m['scheme']}{m['user'] or ''}{MASK}@", text)
    position = 0
    while found := _ASSIGNMENT.search(text, position):  # a value may hold more: url=x?token=...
        position = found.start("value")
        if is_secret(found["key"]):
            text = text[:position] + MASK + text[found.end() :]
    return text


def masked(value: Any, secret: bool = False) -> Any:
    """A config or a provenance record with its secrets masked; `${oc.env:NAME}` stays as it is."""
    if isinstance(value, Mapping):
        return {key: masked(item, secret or is_secret(key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        flags = [False, *(str(item).startswith("--") and is_secret(item) for item in value)]
        return [masked(item, secret or flag) for item, flag in zip(value, flags, strict=False)]
    if value is None or isinstance(value, bool):
        return value
    if secret and not re.fullmatch(r"\$\{oc\.env:\w+\}", str(value)):
        return MASK
    return mask_text(value) if isinstance(value, str) else value


def first_secret(config: Any) -> str | None:
    """The dotted key of a secret that the config spells out."""
    for key, value in config.items():
        if masked(value, is_secret(key)) != value:
            inner = first_secret(value) if isinstance(value, Mapping) else None
            return f"{key}.{inner}" if inner else str(key)
    return None
