"""Which branches of a template the cases of a run reach."""
