"""The release number, in a module that any package may import."""

from typing import Final

VERSION: Final = "0.1.0"
