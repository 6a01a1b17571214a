"""Reads a folder of exported host variables with PyYAML, as Ansible does, and prints each change."""

import sys
from pathlib import Path

import yaml


def main(folder: str) -> None:
    for file in sorted(Path(folder).glob("*.yaml")):
        for change in yaml.safe_load(file.read_text())["weir_changes"]:
            part = change.get("port") or change["profile"]
            print(file.stem, part, change["setting"], change["old"], change["new"])


if __name__ == "__main__":
    main(*sys.argv[1:])
