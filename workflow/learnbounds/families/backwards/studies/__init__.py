"""The studies of backwards networks, each in its own folder."""
