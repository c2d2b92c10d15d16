"""The HTML page that ends a run (`page.py`), its claims, and exported tables (`export.py`)."""
