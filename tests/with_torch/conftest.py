from importlib.util import find_spec

# These tests import PyTorch at their top, and only `make test-torch` installs it.
collect_ignore_glob = [] if find_spec("torch") else ["*.py"]
