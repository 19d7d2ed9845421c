"""The search index over what was said and done."""
