      - name: Install llama.cpp # Name the build that you serve with in place of the first *.
        run: |
          "$CONDA/bin/conda" create --yes --quiet --prefix "$RUNNER_TEMP/llamacpp" \
            --override-channels --channel conda-forge 'llama.cpp=*=cpu*'
          echo "CHATFUZZ_LLAMACPP=$RUNNER_TEMP/llamacpp/bin/llama-server" >> "$GITHUB_ENV"
