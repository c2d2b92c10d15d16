"""What all figures share, the default figure of any cube, and `lb.plot`, in `drawing.py`."""
