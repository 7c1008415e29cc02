"""Setting a repository up: `init`, `baseline` and `doctor`."""
