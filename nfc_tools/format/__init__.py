"""The format stage: clang-format and black, with a proof before every write."""
