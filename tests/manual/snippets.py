"""Finds the code blocks of a page, and runs them in order as a reader would.

A `python` block is executed, and a `bash` block is run command by command. A comment on the line
before a block changes that:

    <!-- file: NAME -->        The block is saved under that name.
    <!-- exit status: N -->    The block's last command ends with that status.
    <!-- output -->            The block before printed these lines. `...` stands for any text.
    <!-- not run: REASON -->   For one of `REASONS` only.

What a reference page takes for granted, such as a user's `model` or `best.pt`, is made first by
`setups/PAGE.py`. The README and the guides have no such file: they must stand on their own.
"""

import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

REASONS = ("needs a download", "needs a GPU", "serves until stopped", "installs", "a benchmark")
DATA_LANGUAGES = ("text", "yaml", "json", "toml", "csv", "latex")
_BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```([^\n]*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
_OUR_COMMAND = re.compile(r"(honesteval|python -m honesteval\.run)( |$)")
_SHELL_SYNTAX = re.compile(r"[|&;<>$*?]")
_QUOTED = re.compile(r"'[^']*'|\"[^\"$]*\"")


@dataclass
class Block:
    language: str
    code: str
    mark: str
    argument: str


def blocks_of(page):
    found = []
    for comment, language, code in _BLOCK.findall(page.read_text()):
        mark, _, argument = comment.partition(": ")
        found.append(Block(language, code, mark, argument))
    return found


def commands_of(code):
    """Each line, joined with its continuations and its here-document."""
    lines = iter(code.replace("\\\n", " ").splitlines())
    for line in lines:
        if opening := re.search(r"<<'?(\w+)'?$", line):
            body = iter(lines.__next__, opening[1])
            yield "\n".join([line, *body, opening[1]])
        elif line.strip() and not line.startswith("#"):
            yield line


class Reader:
    """Works through one page in the current folder."""

    def __init__(self, cli, capsys):
        self.cli, self.capsys = cli, capsys
        self.names, self.printed, self.all_printed = {"__name__": __name__}, "", ""

    def follow(self, block):
        if block.mark == "file":
            Path(block.argument).parent.mkdir(parents=True, exist_ok=True)
            Path(block.argument).write_text(block.code)
        elif block.mark == "output":
            self._expect(block.code)
        elif block.mark == "not run":
            return
        elif block.language == "python":
            self.execute(block.code)
        elif block.language == "bash":
            self._run_all(block)

    def execute(self, code):
        self.capsys.readouterr()
        exec(compile(code, "<snippet>", "exec"), self.names)
        self.printed = "".join(self.capsys.readouterr())

    def _run_all(self, block):
        commands, self.printed = list(commands_of(block.code)), ""
        expected = [0] * len(commands)
        if block.mark == "exit status":
            expected[-1] = int(block.argument)
        for command, wanted in zip(commands, expected, strict=True):
            status, printed = self._run(command)
            assert status == wanted, f"{command}\n{printed}"
            self.printed += printed
            self.all_printed += printed

    def _run(self, command):
        bare = _QUOTED.sub("", command).partition(" #")[0]
        if _OUR_COMMAND.match(command) and not _SHELL_SYNTAX.search(bare):
            # In this process, which saves the seconds that importing torch takes.
            words = shlex.split(command.replace("python -m honesteval.run", "honesteval run"), True)
            outcome = self.cli(*words[1:])
            return outcome.status, outcome.out + outcome.err
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        done = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", command],
            env={**os.environ, "PATH": path},
            capture_output=True,
            text=True,
            timeout=600,
        )
        return done.returncode, done.stdout + done.stderr

    def _expect(self, shown):
        printed = [" ".join(line.split()) for line in self.printed.splitlines()]
        for line in shown.splitlines():
            pattern = ".*".join(map(re.escape, " ".join(line.split()).split("...")))
            is_printed = any(re.fullmatch(pattern, own) for own in printed)
            assert is_printed or not line, f"{line}\nis not among\n{self.printed}"
