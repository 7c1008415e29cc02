# Copy into .gitlab-ci.yml, and set the CI variable NFC_SOURCE to git+https://HOST/OWNER/nfc@REV.
nfc:
  image: python:3.12
  variables:
    GIT_DEPTH: "0"
    NFC_CACHE_DIR: $CI_PROJECT_DIR/.nfc-cache
  cache:
    key: nfc
    paths: [.nfc-cache]
  before_script:
    - pip install --quiet "nfc-tools[all] @ $NFC_SOURCE"
  script:
    - >-
      nfc check --output-format junit --output-file nfc.xml
      ${CI_MERGE_REQUEST_DIFF_BASE_SHA:+--since $CI_MERGE_REQUEST_DIFF_BASE_SHA}
    - if [ -n "$CI_MERGE_REQUEST_DIFF_BASE_SHA" ]; then nfc verify --claimed; fi
  artifacts:
    when: always
    reports:
      junit: nfc.xml
