"""The keys, checks, findings and figures that several of the PCBM studies share."""
