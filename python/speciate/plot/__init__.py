"""Pictures of results. Each function returns a matplotlib `Figure`; none touches pyplot's state."""
