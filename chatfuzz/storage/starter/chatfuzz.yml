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
      - @SETUP@
      - @MODELS@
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
