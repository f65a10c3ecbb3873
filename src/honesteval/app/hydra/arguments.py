"""The command line as people type it, made into what Hydra can parse."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from honesteval._utils.encodings import decoded
from honesteval.core.errors import InputError, unknown

_PACKAGE = Path(__file__).parents[2]
# Inside the package once installed; at the top of a checkout otherwise.
BUILT_IN = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"
TOP_KEYS = ("seed", "snapshot", "resume", "analysis", "vars")
_SHORT = {"-cd": "--config-dir", "-cp": "--config-path", "-cn": "--config-name", "-m": "--multirun"}
_TAKES_VALUE = ("--config-dir", "--config-path", "--config-name", "--cfg", "-c", "--package", "-p")
_TEXT_KEY = re.compile(
    r"(^|[._])(checkpoint|path|resume|dir|uri|repo|tokenizer|revision|column|parent)$"
)
_OWN_TEXT_KEY = re.compile(
    r"(?!.*\.(net|dataset|transform|collate)\.)(.*\.)?"
    r"(checkpoint|path|resume|dir|uri|repo|tokenizer|revision|(?<=^tracking\.)parent|(text|label|pair)_column)"
)
_NUMBERS = re.compile(r"(?i)\[?((true|false|[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)(, ?|\]?$))+")


@dataclass
class Arguments:
    flags: dict[str, str | None] = field(default_factory=dict)
    overrides: list[str] = field(default_factory=list)

    @classmethod
    def parse(cls, argv: Sequence[str]) -> "Arguments":
        """Flags may stand anywhere, paths need no quotes, and no key needs a `+`."""
        arguments, words = cls(), iter(argv)
        for word in words:
            if not word.startswith("-"):
                arguments.overrides.append(word)
                continue
            flag, sign, value = word.partition("=")
            flag = _SHORT.get(flag, flag)
            follows = flag in (*_TAKES_VALUE, "--info", "-i") and not sign
            arguments.flags[flag] = next(words, None) if follows else value or None
        typed = _with_method_named(arguments.overrides)
        arguments.overrides = [arguments._override(word) for word in typed]
        return arguments

    def folder(self, flag: str) -> Path | None:
        name = self.flags.get(flag)
        if name is not None and not Path(name).expanduser().is_dir():
            raise InputError(f"{flag} {name} is not a folder.\nName a folder of configs.")
        return None if name is None else Path(name).expanduser().absolute()

    def for_hydra(self, scratch: Path) -> list[str]:
        flags = dict(self.flags)
        for flag in ("--config-dir", "--config-path"):
            if folder := self.folder(flag):
                flags[flag] = str(_in_plain_utf8(folder, scratch / flag))
        if "--config-path" in flags:
            flags.setdefault("--config-dir", str(BUILT_IN))
        return [*self.overrides, *(f if v is None else f"{f}={v}" for f, v in flags.items())]

    def _override(self, word: str) -> str:
        key, sign, value = word.partition("=")
        if word.startswith("~"):
            return word
        if not sign:
            raise InputError(f"{word!r} is neither a flag nor an override.\nWrite key=value.")
        name = key.lstrip("+")
        folders = [BUILT_IN, self.folder("--config-dir"), self.folder("--config-path")]
        groups = [p.name for folder in folders if folder for p in folder.iterdir() if p.is_dir()]
        if name in groups or "/" in name or "@" in name:
            return word.lstrip("+") if (BUILT_IN / name).is_dir() and not self._own_top else word
        top = name.partition(".")[0]
        if top not in (*groups, *TOP_KEYS, "hydra") and not self._own_top:
            raise unknown("key", top, sorted({*groups, *TOP_KEYS} - {"hydra"}))
        key = key if top == "hydra" else f"++{name}"
        if _is_syntax(value) if _takes_text(name, value) else _is_plain(f"{key}={value}"):
            return f"{key}={value}"
        return f"{key}={self._quoted(value)}"

    @property
    def _own_top(self) -> bool:
        return "--config-name" in self.flags or "--config-path" in self.flags

    def _quoted(self, value: str) -> str:
        def quote(text: str) -> str:
            return text if text == "null" else quoted(text)

        if _exists(value):
            return quote(value)
        if value.startswith("[") and value.endswith("]"):
            return f"[{','.join(quote(part.strip()) for part in value[1:-1].split(','))}]"
        return (
            ",".join(map(quote, value.split(","))) if "--multirun" in self.flags else quote(value)
        )


def _with_method_named(words: list[str]) -> list[str]:
    """`post_processing=threshold` beside one of its options, which Hydra would put in its place."""
    key = "evaluator.post_processing"
    if not any(word.lstrip("+").startswith(f"{key}.") for word in words):
        return words
    return [re.sub(rf"^\+*{re.escape(key)}=(?=[\w,]+$)", f"{key}.name=", word) for word in words]


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _takes_text(name: str, value: str) -> bool:
    """A user's own `drop_path=0.1` or `use_checkpoint=false` only looks like a path's key."""
    keys = _OWN_TEXT_KEY.fullmatch if _NUMBERS.fullmatch(value) else _TEXT_KEY.search
    return keys(name) is not None


def _is_plain(override: str) -> bool:
    try:
        OverridesParser.create().parse_override(override)
    except HydraException:
        return False
    return True


def _is_syntax(value: str) -> bool:
    """Whether a path was written in Hydra's own syntax, which is then left alone."""
    return bool(re.match(r"""\[?['"]|\$\{|(choice|glob)\(""", value)) and _is_plain(f"k={value}")


def _exists(value: str) -> bool:
    try:
        return bool(value) and Path(value).exists()
    except OSError:
        return False


def _in_plain_utf8(folder: Path, copy: Path) -> Path:
    """Hydra reads only UTF-8, and overlooks `# @package` behind a BOM. It may so get a copy."""
    saved = {file: file.read_bytes() for file in folder.glob("**/*.yaml") if file.is_file()}
    plain = {}
    for file, data in saved.items():
        found = decoded(data)
        plain[file] = data if found is None else found[0].encode()
    if plain == saved:
        return folder
    for file, data in plain.items():
        target = copy / file.relative_to(folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(data)
    return copy
