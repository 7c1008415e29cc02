name: nfc
description: Format, lint, compile and test CUDA kernels, with no GPU.

inputs:
  command:
    description: The nfc command to run.
    default: check
  arguments:
    description: Further arguments, separated by spaces, such as "--shard 1/4 csrc".
    default: ""
  extras:
    description: The extras to install. Use "test" where the runner has nvcc already.
    default: all

runs:
  using: composite
  steps:
    - name: Install nfc
      shell: bash
      env:
        EXTRAS: ${{ inputs.extras }}
      run: |
        python3 -m venv "$RUNNER_TEMP/nfc"
        "$RUNNER_TEMP/nfc/bin/pip" install --quiet "${GITHUB_ACTION_PATH}${EXTRAS:+[$EXTRAS]}"
    - name: Restore nfc's cache
      uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/nfc-cache
        key: nfc-${{ runner.os }}-${{ github.job }}-${{ strategy.job-index }}-${{ github.sha }}
        restore-keys: nfc-${{ runner.os }}-${{ github.job }}-${{ strategy.job-index }}-
    - name: Run nfc
      shell: bash
      env:
        NFC_CACHE_DIR: ${{ runner.temp }}/nfc-cache
        COMMAND: ${{ inputs.command }}
        ARGUMENTS: ${{ inputs.arguments }}
      run: |
        read -ra arguments <<<"$ARGUMENTS"
        "$RUNNER_TEMP/nfc/bin/nfc" "$COMMAND" --output-format github "${arguments[@]}"
