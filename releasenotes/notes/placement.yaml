---
features:
  - |
    Nova's scheduler can place servers by what the hosts really use, with the
    filters ``DsmCpuFilter``, ``DsmMemoryFilter`` and ``DsmLoadFilter`` and the
    weighers ``DsmCpuWeigher`` and ``DsmMemoryWeigher``. Measurements come from
    ``dsm-agent`` on each compute node, or from Prometheus or Aetos.
