"""The flags of the launchers that train."""

from absl import flags
from ml_collections import config_flags

CONFIG = config_flags.DEFINE_config_file(
    "config", None, "A file in experiments/configs. Override a field with --config.FIELD=VALUE."
)
WORKDIR = flags.DEFINE_string("workdir", None, "The run's work directory.", required=True)
flags.mark_flag_as_required("config")
