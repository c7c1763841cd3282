---
features:
  - |
    The ``balance`` strategy live-migrates servers off hot hosts. ``consolidate``
    also drains and parks the hosts that the cloud can do without, keeps spare
    room in every zone, and wakes hosts when that room runs out.
