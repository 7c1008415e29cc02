"""What the stages found, and the ways to show it."""
