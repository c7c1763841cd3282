"""Self-contained HTML pages. They need the `report` extra."""

import importlib.util

from dsm.core.errors import DsmError

if not all(map(importlib.util.find_spec, ("jinja2", "matplotlib"))):
    raise DsmError("A report needs Jinja2 and Matplotlib. Install DSM with its `report` extra.")
