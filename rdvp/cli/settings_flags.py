"""The flags that are fields of `Settings`."""

import dataclasses
from typing import Any, Final

from absl import flags

from rdvp.network.registry import DEFAULT_MODEL, OFFLINE_MODEL
from rdvp.pipeline.settings import CHOICES, Settings

_INTEGER_HELP: Final = {
    "decoys": "how many backbones to fold",
    "models": "how many of the best to keep",
    "seed": "on a CPU, the same seed gives the same files",
}


def define_choice_flag(values: flags.FlagValues, name: str) -> None:
    """Defines the flag of a setting in `CHOICES`."""
    flags.DEFINE_string(name, getattr(Settings, name), " | ".join(CHOICES[name]), values)


def define_model_flags(values: flags.FlagValues) -> None:
    """Defines `--model` and `--esm`."""
    help_text = (
        f"{DEFAULT_MODEL}, {OFFLINE_MODEL} (no download) or a checkpoint; "
        f"repeat for an ensemble [{DEFAULT_MODEL}]"
    )
    flags.DEFINE_multi_string("model", None, help_text, values)
    flags.DEFINE_string("esm", None, "a directory with a local copy of ESM-2", values)


def define_search_flags(values: flags.FlagValues) -> None:
    """Defines `--server` and `--database`."""
    help_text = "send the sequences there for alignments: colabfold, or a URL"
    flags.DEFINE_string("server", None, help_text, values)
    help_text = "search this FASTA, MMseqs2 or HH-suite database; repeatable"
    flags.DEFINE_multi_string("database", None, help_text, values)


def define_folding_flags(values: flags.FlagValues) -> None:
    """Defines the flags that `predict` and `fold` have in common."""
    help_text = "a table with the header residue1,residue2,max_distance"
    flags.DEFINE_string("restraints", None, help_text, values)
    for name in ("until", "refine", "potential"):
        define_choice_flag(values, name)
    for name, help_text in _INTEGER_HELP.items():
        flags.DEFINE_integer(name, getattr(Settings, name), help_text, flag_values=values)
    flags.DEFINE_list("export", [], f"more files: any of {','.join(CHOICES['export'])}", values)


def build_settings(values: flags.FlagValues) -> Settings:
    """Returns the settings that the command has flags for, and the defaults of the others."""
    names = [field.name for field in dataclasses.fields(Settings) if field.name in values]
    fields: dict[str, Any] = {name: values[name].value for name in names}
    return Settings(**{name: value for name, value in fields.items() if value is not None})
