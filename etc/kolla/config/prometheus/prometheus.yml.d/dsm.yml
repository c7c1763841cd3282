scrape_configs:
  - job_name: dsm
    static_configs:
      - targets:
{% for host in groups["watcher-engine"] %}
          - "{{ 'api' | kolla_address(host) | put_address_in_context('url') }}:9788"
{% endfor %}
