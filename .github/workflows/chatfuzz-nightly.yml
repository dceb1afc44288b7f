name: chatfuzz nightly

# Two shards of 15 minutes, with their set-up and the merge, take about 1,200 minutes a month. A free private
# repository has 2,000. In a public one, add shards and time.
on:
  schedule:
    - cron: "23 1 * * *"
  workflow_dispatch:
    inputs:
      time:
        description: How long each shard runs, such as 20m or 1h30m. GitHub ends a job after 6h.
        default: 15m

permissions:
  contents: read

jobs:
  fuzz:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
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
      # The cases that earlier nights kept, and how far their tour has got.
      - uses: actions/cache/restore@v5
        with:
          path: .chatfuzz/corpus
          key: chatfuzz-corpus-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: chatfuzz-corpus-
      - name: Fuzz
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }} # Only gated and private repositories need it.
          TIME: ${{ inputs.time || '15m' }}
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
        # With exec, the signal of a cancelled run reaches chatfuzz, which then writes its reports.
        run: >-
          exec chatfuzz fuzz --time "$TIME" --seed "$GITHUB_RUN_ID" --shard "$SHARD" --jobs "$(nproc)"
          --json shard/report.json --html shard/report.html
      - name: Gather the findings, which outlive a killed run
        if: ${{ always() }}
        run: |
          mkdir -p shard .chatfuzz/findings
          cp -r .chatfuzz/findings shard/
      - uses: actions/upload-artifact@v7
        if: ${{ always() }}
        with:
          name: chatfuzz-shard-${{ matrix.shard }}
          path: shard/
      - uses: actions/upload-artifact@v7
        if: ${{ always() }}
        with:
          name: chatfuzz-corpus-${{ matrix.shard }}
          path: .chatfuzz/corpus/
          include-hidden-files: true
          if-no-files-found: ignore
          retention-days: 3

  merge:
    needs: fuzz
    if: ${{ always() }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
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
      - uses: actions/download-artifact@v8
        with:
          pattern: chatfuzz-shard-*
          path: shards/
      - name: Merge the findings by id
        run: |
          chatfuzz promote --from shards/
          mkdir -p .chatfuzz/findings
          cp -r .chatfuzz/findings merged
      # After `gh run download --name chatfuzz-findings --dir DIR`: chatfuzz promote --from DIR
      - uses: actions/upload-artifact@v7
        with:
          name: chatfuzz-findings
          path: merged/
          if-no-files-found: ignore
      - uses: actions/download-artifact@v8
        if: ${{ always() }}
        with:
          pattern: chatfuzz-corpus-*
          path: corpora/
      - name: Merge what the shards kept, for the next night
        if: ${{ always() && hashFiles('corpora/**/*.json') != '' }}
        run: chatfuzz merge --corpus corpora/
      - uses: actions/cache/save@v5
        if: ${{ always() && hashFiles('.chatfuzz/corpus/*.json') != '' }}
        with:
          path: .chatfuzz/corpus
          key: chatfuzz-corpus-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Merge the reports
        if: ${{ always() && hashFiles('shards/**/report.json') != '' }}
        # The shards have already failed for what they found.
        run: |
          shopt -s globstar # A single artifact is unpacked without a folder of its own.
          chatfuzz merge shards/**/report.json --json night/report.json --html night/report.html || test -f night/report.html
      - uses: actions/upload-artifact@v7
        if: ${{ always() }}
        with:
          name: chatfuzz-night
          path: night/
          if-no-files-found: ignore
