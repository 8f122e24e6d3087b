"""Making a policy from recorded decisions: fitting its normaliser, then cloning them."""
