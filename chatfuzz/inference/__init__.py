"""Contracts learnt by probing a template and its tokenizer."""
