"""What the loop asks the workers for: batches of episodes to learn from, and validations."""
