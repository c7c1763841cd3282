# Runs dsm-agent and `dsm exporter`, each from the image and the configuration of the service that
# it stands beside. Copy it next to Kolla-Ansible's site.yml, whose variables and modules it uses.
- ansible.builtin.import_playbook: gather-facts.yml

- name: Run dsm-agent beside nova-compute
  hosts: compute
  gather_facts: false
  become: true
  roles:
    - {role: nova-cell, when: false}  # For its defaults.
  vars:
    dsm_name: dsm-agent
    dsm_command: dsm-agent --config-file /etc/nova/nova.conf
    dsm_project: nova
    dsm_beside: nova-compute
    dsm_image: "{{ nova_compute_image_full }}"
  tasks: &run_container
    - name: Make the container's folder
      ansible.builtin.file:
        path: "{{ node_config_directory }}/{{ dsm_name }}"
        state: directory
        mode: "0770"

    - name: Write config.json
      vars:
        dsm_config:
          command: "{{ dsm_command }}"
          config_files:
            - source: /var/lib/kolla/beside/{{ dsm_project }}.conf
              dest: /etc/{{ dsm_project }}/{{ dsm_project }}.conf
              owner: "{{ dsm_project }}"
              perm: "0600"
            - source: /var/lib/kolla/beside/ca-certificates
              dest: /var/lib/kolla/share/ca-certificates
              owner: root
              perm: "0644"
              optional: true
      ansible.builtin.copy:
        content: "{{ dsm_config | to_nice_json }}"
        dest: "{{ node_config_directory }}/{{ dsm_name }}/config.json"
        mode: "0660"

    - name: Start or restart the container
      kolla_container:
        action: recreate_or_restart_container
        common_options: "{{ docker_common_options }}"
        name: "{{ dsm_name | replace('-', '_') }}"
        image: "{{ dsm_image }}"
        volumes:
          - "{{ node_config_directory }}/{{ dsm_name }}/:{{ container_config_directory }}/:ro"
          - "{{ node_config_directory }}/{{ dsm_beside }}/:/var/lib/kolla/beside/:ro"
          - /etc/localtime:/etc/localtime:ro
          - kolla_logs:/var/log/kolla/

- name: Run the exporter beside Watcher's decision engine
  hosts: watcher-engine
  gather_facts: false
  become: true
  roles:
    - {role: watcher, when: false}
  vars:
    dsm_name: dsm-exporter
    # On the internal network, like Kolla's own exporters.
    dsm_command: >-
      dsm exporter --config-file /etc/watcher/watcher.conf --address {{ api_interface_address }}
    dsm_project: watcher
    dsm_beside: watcher-engine
    dsm_image: "{{ watcher_engine_image_full }}"
  tasks: *run_container
