"""pytest_or_skip.py MODULE[,...] FILE...: runs pytest, or tells CTest which modules are missing."""

import sys
from importlib.util import find_spec

if missing := [name for name in ["pytest", *sys.argv[1].split(",")] if not find_spec(name)]:
    print(f"SKIPPED: {sys.executable} lacks {', '.join(missing)}")
else:
    import pytest

    sys.exit(pytest.main(["-ra", "--quiet", "--tb=short", "-p", "no:cacheprovider", *sys.argv[2:]]))
