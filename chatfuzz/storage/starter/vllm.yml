      - name: Install vLLM # Name the version that you serve with.
        run: |
          python -m venv "$RUNNER_TEMP/vllm"
          "$RUNNER_TEMP/vllm/bin/pip" install --quiet --no-cache-dir vllm
          echo "CHATFUZZ_VLLM=$RUNNER_TEMP/vllm/bin/vllm" >> "$GITHUB_ENV"
