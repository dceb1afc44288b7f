name: chatfuzz

on:
  pull_request:
  push:
    branches: [main, master]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip
          cache-dependency-path: requirements*.txt
      - name: Install chatfuzz
        run: |
          pip install .
      # Tokenizer files only. With them a run at a pinned commit does not ask the Hub at all.
      - uses: actions/cache@v5
        with:
          path: |
            ~/.cache/huggingface/hub
            ~/.cache/huggingface/assets
          key: chatfuzz-hub-${{ hashFiles('families/*/lock.json') }}
          restore-keys: chatfuzz-hub-
      - name: Check every family
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }} # Only gated and private repositories need it.
        run: >-
          pytest properties/ regressions/
          --chatfuzz-json=chatfuzz-report/report.json --chatfuzz-html=chatfuzz-report/report.html
      # After `gh run download --name chatfuzz-report --dir DIR`: chatfuzz promote --from DIR
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: chatfuzz-report
          path: chatfuzz-report/
