---
features:
  - |
    The ``dsm_rightsize`` strategy recommends a flavor for each oversized or starved server from
    a week of history, and resizes those whose metadata has ``dsm:resize=true``. With
    ``method=reclaim`` it raises hosts' allocation ratios instead, and ``method=restore`` puts
    them back.
  - |
    ``dsm usage`` lists what each project reserves, uses and could free, as a table, JSON or CSV.
