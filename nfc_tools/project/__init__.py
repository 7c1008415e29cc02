"""The repository under check: its settings, files, history, headers and cache."""
