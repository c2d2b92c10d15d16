"""What several of the studies declare, claim, draw or say alike."""
