---
features:
  - |
    ``balance`` and ``consolidate`` forecast from a week of history. They keep apart servers that
    peak together, and wake hosts ahead of a daily rise.
  - |
    Where a hot host's servers fit nowhere, relief first moves others aside, or swaps them.
  - |
    Every step and note has a ``code`` and its ``details``. A move also has what it is expected to
    copy and take, and its destination's expected load.
upgrade:
  - |
    With ``memory_threshold`` unset, safe mode holds memory to the greater of 0.9 and
    ``upper_threshold``, so hosts are packed fuller. To keep the old limit, create the audit again
    with ``memory_threshold`` equal to its ``upper_threshold``.
  - |
    A server's memory counts as its host holds it, page cache included, and no longer as its guest
    reports it. Some moves that used to be planned no longer fit.
  - |
    Audits read a week of telemetry instead of 12 hours. Keep that much; with less, they add a
    margin. The first audit after a restart of the decision engine takes longer.
  - |
    ``spare_hosts`` means that the servers of any so many hosts can restart, each under its own
    rules. After such a loss the other hosts need only have the CPUs and memory, and may pass the
    thresholds. A ``CUSTOM_`` trait that a single host has no longer gets spare room of its own.
    So other hosts may be parked or woken: ``dsm plan -s consolidate`` shows which. Raise
    ``spare_hosts`` for more margin.
  - |
    Reasons are worded anew. Scripts should read ``code`` and ``details``. In Python, a step's
    ``reason`` is an object, whose words are ``str(step.reason)``.
  - |
    A program that carries out plans should start a step only when those in its ``after`` have
    succeeded and those in its ``behind`` have ended.
