"""`chatfuzz fix`: small edits to a template, each kept only if it is verified."""
