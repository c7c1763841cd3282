"""Ask the scheduler for hosts as Nova's conductor does: `NOVA_CONF REQUESTS SERVERS_EACH`.

It builds nothing, which is many times quicker than booting, and harder on the scheduler: no
compute node ever shows the servers. It prints the chosen hosts and frees their allocations.
"""

import json
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

from nova import config, context, objects
from nova.scheduler import rpcapi
from nova.scheduler.client import report


def select(count):
    admin, servers = context.get_admin_context(), [str(uuid.uuid4()) for _ in range(count)]
    flavor = objects.Flavor.get_by_name(admin, "small")
    spec = objects.RequestSpec.from_components(
        admin, servers[0], objects.ImageMeta.from_dict({}), flavor, None, None, {}, None, None,
        project_id="project", user_id="user",
    )  # fmt: skip
    spec.num_instances = count
    selections = rpcapi.SchedulerAPI().select_destinations(admin, spec, servers, True, True)
    return [(s, chosen.service_host) for s, (chosen, *_) in zip(servers, selections, strict=True)]


if __name__ == "__main__":
    _, nova_conf, requests, each = sys.argv
    config.parse_args(["conductor"], default_config_files=[nova_conf])
    objects.register_all()
    with ThreadPoolExecutor(int(requests)) as threads:
        chosen = [one for some in threads.map(select, [int(each)] * int(requests)) for one in some]
    placement = report.report_client_singleton()
    for server, _ in chosen:
        placement.delete_allocation_for_instance(context.get_admin_context(), server, force=True)
    print(json.dumps([host for _, host in chosen]))
