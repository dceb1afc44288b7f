"""Gateways, parsers and tokenizers with one fault each, which only rare input shows. They are model-written.

`tuning` and `held_out` were split by a seeded shuffle within each kind. Tune on `tuning` alone,
and read neither `held_out` nor `witnesses.json`, which has a failing input for each fault of both.

- `gateway_*`: `rewrite(request)` gives the request that it passes on. A faithful one gives an equal request.
- `parser_*`: `parse(text)` reads a ChatML turn with Hermes-style calls, as `sound_parser` does.
- `tokenizer_*`: `edit(data)` spoils SmolLM3's `tokenizer.json` in place.

`python -m benchmarks.faults.check` checks that each witness shows its fault, and plain input none.
"""
