"""The ResNet: its inputs, layers, heads, losses and checkpoints."""
