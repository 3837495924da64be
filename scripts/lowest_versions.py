"""Print each lower bound of pyproject.toml as a constraint for pip; `make test-lowest` reads them.

torch is left out, since its build has to be chosen by itself.
"""

import re
import tomllib
from pathlib import Path

PROJECT_FILE = Path(__file__).parents[1] / "pyproject.toml"


def lowest_versions() -> dict[str, str]:
    """Return the lower bound of each dependency that has one, those of the extras included."""
    project = tomllib.loads(PROJECT_FILE.read_text(encoding="utf-8"))["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    found = (re.match(r"([\w.-]+)>=([^,;]+)", entry) for group in groups for entry in group)
    return {match[1]: match[2] for match in found if match}


if __name__ == "__main__":
    for name, version in lowest_versions().items():
        if name != "torch":
            print(f"{name}=={version}")
