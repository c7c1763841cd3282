"""What runs on a node, as root, beside its Docker daemon."""
