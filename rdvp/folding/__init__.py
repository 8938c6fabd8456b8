"""From restraints to ranked backbones."""
