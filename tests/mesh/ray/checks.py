"""`checks.py NAME ARGUMENT…` runs one function of these modules. It raises if the check fails."""

import importlib
import sys

from scenario import say

# Only the module that has the function is imported, because importing Ray takes seconds.
module, name = sys.argv[1].split(".")
result = getattr(importlib.import_module(module), name)(*sys.argv[2:])
if result is not None:
    say(result)
