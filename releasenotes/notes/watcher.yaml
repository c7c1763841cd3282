---
features:
  - |
    The Watcher strategies ``dsm_balance`` and ``dsm_consolidate`` relieve hot hosts, and park and
    wake idle ones. They plan only moves that Nova's rules allow, check each step again just before
    it runs, and as continuous audits outlive outages of Nova and of telemetry. See
    ``docs/watcher.md``.
