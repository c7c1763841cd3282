"""What the strategies that move servers by load have in common."""
