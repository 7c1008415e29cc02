"""One table of settings a stage, such as `[tool.nfc.lint]`."""
