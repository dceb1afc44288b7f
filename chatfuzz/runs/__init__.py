"""The kinds of run over a project's targets: bounded, long, replayed, and on given requests."""
