# Copy to .github/workflows/nfc.yml, and replace OWNER/nfc@REV with the place and revision of nfc.
name: nfc
on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: OWNER/nfc@REV
        with:
          arguments: ${{ github.base_ref && format('--since origin/{0}', github.base_ref) || '' }}
      - if: github.event_name == 'pull_request'
        uses: OWNER/nfc@REV
        with:
          command: verify
          arguments: --claimed
