"""From a source to a bundle, and from a bundle to the reference's prompts."""
