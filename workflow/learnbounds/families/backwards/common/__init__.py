"""The keys, symbols and plotting code that several of this family's studies share."""
