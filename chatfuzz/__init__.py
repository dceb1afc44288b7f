"""Property-based fuzzing for LLM chat templates, tokenizers and serving adapters."""
