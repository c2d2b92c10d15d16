"""What a study says about its cube: claims to test, and findings for the report."""
