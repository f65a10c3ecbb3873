"""Prints the oldest versions that pyproject.toml admits, as a constraints file for pip."""

import re
import tomllib
from pathlib import Path


def floors(pyproject: Path) -> dict[str, str]:
    """The version after `>=` of each dependency, with those of every extra but `dev`."""
    project = tomllib.loads(pyproject.read_text())["project"]
    requirements = list(project["dependencies"])
    for extra, own in project["optional-dependencies"].items():
        if extra != "dev":
            requirements += own
    versions = {}
    for requirement in requirements:
        match = re.fullmatch(r"([\w.-]+)>=([\d.]+)(,.+)?", requirement)
        if match is None:
            raise SystemExit(f"{requirement!r} has no floor.\nWrite it as NAME>=VERSION.")
        versions[match[1]] = match[2]
    return versions


if __name__ == "__main__":
    for name, version in floors(Path(__file__).parents[2] / "pyproject.toml").items():
        print(f"{name}=={version}")
