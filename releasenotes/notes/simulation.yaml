---
features:
  - |
    ``dsm plan`` and ``dsm explain`` show what a strategy would do with a
    snapshot, and why. ``dsm simulate`` replays days of load under each policy,
    and ``dsm experiment`` repeats the dual-threshold paper's experiment.
    ``--report`` writes the result as one self-contained HTML page.
