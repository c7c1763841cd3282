"""Ask Nova for a new member, from a service's template and in the service's own project."""

import base64

from keystoneauth1 import exceptions, session
from keystoneauth1.identity import generic

from dsm.openstack.api import Document, Refused
from dsm.openstack.compute import Compute
from dsm.openstack.scaling.definition import Definition, Template
from dsm.openstack.scaling.membership import SERVICE_HINT, SERVICE_MARK, TOKEN_MARK


def in_project(compute: Compute, project: str) -> Compute:
    """Nova creates a server in its token's project. The user stays the same."""
    own = compute.session
    auth = generic.Token(own.auth.auth_url, own.get_token(), project_id=project)
    scoped = session.Session(auth, session=own.session, verify=own.verify, cert=own.cert)
    scoped.timeout = own.timeout
    try:
        scoped.get_token()
    except (exceptions.Unauthorized, exceptions.Forbidden) as error:
        raise Refused(
            f"Keystone gives no token for project {project}. Give user {own.get_user_id()} the "
            "admin role there, and log it in with a password, not an application credential."
        ) from error
    return Compute(scoped, **compute.endpoint)


def request_body(service: Definition, template: Template, token: str, host: str | None) -> Document:
    """`token` marks the server as the result of one action, so that a repeat can find it."""
    server = {
        "name": f"{service.name}-{token[:8]}",
        "flavorRef": template.flavor,
        "networks": [{"uuid": network} for network in template.networks] or "none",
        "security_groups": [{"name": group} for group in template.security_groups],
        "user_data": base64.b64encode(template.user_data.encode()).decode(),
        "metadata": {**service.metadata, SERVICE_MARK: service.name, TOKEN_MARK: token},
        "tags": service.tag and [service.tag],
        "availability_zone": template.zone,
        "host": host,
        **_root_disk(template),
    }
    group = {"group": service.server_group} if service.server_group else {}
    return {
        "server": {key: value for key, value in server.items() if value},
        "os:scheduler_hints": {SERVICE_HINT: service.name, **group},
    }


def _root_disk(template: Template) -> Document:
    if not template.boots_from_volume:
        return {"imageRef": template.image}
    volume = {
        "boot_index": 0,
        "source_type": "image" if template.image else "snapshot",
        "uuid": template.image or template.volume_snapshot,
        "destination_type": "volume",
        "delete_on_termination": True,
        **({"volume_size": template.volume_gb} if template.volume_gb else {}),
    }
    return {"block_device_mapping_v2": [volume]}
