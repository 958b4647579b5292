"""The `neuronet` commands: options and printing, no logic."""
