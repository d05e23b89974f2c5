"""The search methods. Each proposes points of the unit box, and receives their results."""
