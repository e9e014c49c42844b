"""The tiers, each of which enforces a policy in its own way, and the choice of the best one that works here."""
