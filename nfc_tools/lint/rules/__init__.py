"""One module a rule. See `nfc_tools.lint.rule`."""
