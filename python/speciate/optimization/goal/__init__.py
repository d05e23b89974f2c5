"""What an objective returns, and what that is worth."""
