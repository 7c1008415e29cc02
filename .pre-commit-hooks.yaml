# nfc runs its own jobs in parallel, so each hook is called once, with all its files.
- id: nfc-format
  name: nfc format
  description: Format CUDA, C, C++ and Python, and prove that the program is unchanged.
  entry: nfc format
  language: python
  types_or: [cuda, c, c++, python, pyi]
  require_serial: true
  stages: [pre-commit, pre-merge-commit, pre-push, manual]

- id: nfc-lint
  name: nfc lint
  description: Look for kernel faults, and run ruff. Needs no CUDA toolkit.
  entry: nfc lint
  language: python
  types_or: [cuda, c, c++, python, pyi]
  require_serial: true
  stages: [pre-commit, pre-merge-commit, pre-push, manual]

- id: nfc-compile
  name: nfc compile
  description: Compile the changed sources, and those that include a changed header. Needs nvcc.
  entry: nfc compile
  language: python
  types_or: [cuda, c, c++]
  require_serial: true
  stages: [pre-commit, pre-merge-commit, pre-push, manual]

- id: nfc-test
  name: nfc test
  description: Run the kernel tests that depend on the changed files. Needs nvcc, but no GPU.
  entry: nfc test
  language: python
  additional_dependencies: [".[test]"]
  types_or: [cuda, c, c++, python]
  require_serial: true
  stages: [pre-commit, pre-merge-commit, pre-push, manual]

- id: nfc-verify
  name: nfc verify
  description: If the commit's subject claims no functional change, prove it.
  entry: nfc verify --commit-msg
  language: python
  always_run: true
  require_serial: true
  stages: [commit-msg]
