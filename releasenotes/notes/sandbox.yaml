---
features:
  - |
    ``dsm demo`` and ``dsm sandbox up`` run the real Keystone, Placement, Glance, Neutron, Nova
    and Watcher on one machine, with simulated hypervisors and no root.
  - |
    A Tempest plug-in checks placement, balancing, consolidation, right-sizing and scaling on
    two hosts that the operator lends it.
