"""The version of all that Recurra stores. docs/architecture.md says what each one changed."""

from pathlib import Path

from recurra.apps.errors import UserError

FORMAT_VERSION = 3


def check_format(path: Path, version: object) -> None:
    if version not in range(1, FORMAT_VERSION + 1):
        raise UserError(
            f"{path} has format {version}, and this version of Recurra reads up to {FORMAT_VERSION}."
        )
