"""Results as text and pages, and the files that users name."""
