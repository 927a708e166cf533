"""Prints the lowest version of each dependency that pyproject.toml allows, as requirements for pip."""

import tomllib
from pathlib import Path

project = tomllib.loads(Path(__file__).parents[1].joinpath("pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for requirement in (*project["dependencies"], *extras["arrow"], *extras["cluster"]):
    print(requirement.replace(">=", "==", 1))
