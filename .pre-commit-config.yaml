# This repository is checked by its own working copy of nfc, which `make check` installs.
repos:
  - repo: local
    hooks:
      - id: nfc-format
        name: nfc format
        entry: .venv/bin/nfc format
        language: system
        types_or: [cuda, c, c++, python, pyi]
        require_serial: true
      - id: nfc-lint
        name: nfc lint
        entry: .venv/bin/nfc lint
        language: system
        types_or: [cuda, c, c++, python, pyi]
        require_serial: true
