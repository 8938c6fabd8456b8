"""The command line: one module a command, each with `USAGE`, `define_flags` and `run_command`.

A command imports the pipeline inside `run_command`, so that `--help` is fast.
"""
