"""Proving that a change has no functional effect, with the cheapest evidence that settles it."""
