"""Give back what servers reserve and never use: resize them, or reclaim it on their hosts."""
