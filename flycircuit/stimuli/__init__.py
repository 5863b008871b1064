"""What a circuit is shown: rows of activity, and protocols that give them a time course."""
