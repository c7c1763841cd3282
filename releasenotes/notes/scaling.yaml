---
features:
  - |
    The ``dsm_scale`` strategy holds services to a mean response time. It reads
    the request rate from HAProxy, Octavia or any query, and unshelves and
    shelves a pool of servers, or creates and deletes them from a template.
