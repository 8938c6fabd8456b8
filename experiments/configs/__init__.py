"""Training configs. The dataclasses that they build explain the fields."""

import dataclasses
from typing import Any

from ml_collections import ConfigDict


def to_config_dict(config: Any) -> ConfigDict:
    """The form in which flags can override any field."""
    return ConfigDict(dataclasses.asdict(config))
