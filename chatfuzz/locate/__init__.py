"""Where in a template a finding comes from, and what to do about it."""
