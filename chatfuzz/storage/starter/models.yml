      # Tokenizer files only. With them a run at a pinned commit does not ask the Hub at all.
      - uses: actions/cache@v5
        with:
          path: |
            ~/.cache/huggingface/hub
            ~/.cache/huggingface/assets
          key: chatfuzz-hub-${{ hashFiles('families/*/lock.json') }}
          restore-keys: chatfuzz-hub-
