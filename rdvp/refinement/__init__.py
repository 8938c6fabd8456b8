"""From a backbone to all heavy atoms."""
