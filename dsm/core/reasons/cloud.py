"""What reading a cloud finds out about its servers and hosts."""

from dsm.core.reasons.base import Code


class Fixed(Code):
    """Why a server may not be moved, or resized or shelved."""

    LOCKED = "it is locked"
    OPTED_OUT = "its metadata says optimize={value}"
    TASK_RUNNING = "Nova is busy with it ({task})"
    GUEST_NOT_RUNNING = "its guest is not running"
    OUTSIDE_SCOPE = "it is outside the audit's scope"
    SPECS_HIDDEN = "Nova's policy hides its flavor's extra specs"
    PCI_DEVICES = "it has PCI devices"
    ACCELERATOR = "it has an accelerator"
    VGPU = "it has a vGPU"
    PERSISTENT_MEMORY = "it has persistent memory"
    ENCRYPTED_MEMORY = "it has encrypted memory"
    VIRTUAL_TPM = "it has a virtual TPM, whose key only its own project can fetch"
    ENCRYPTED_VOLUME = "it has an encrypted volume, whose key only its own project can fetch"
    VOLUME_UNREAD = "Cinder does not show whether its volumes are encrypted"
    GROUP_UNREAD = "Nova cannot show its server group"


class Unread(Code):
    """What could not be read, or was set aside."""

    CELL_DOWN = (
        "A cell is down, so {hosts} and their servers are left out. Nova lists no hypervisors "
        "meanwhile, so CPUs are compared by their traits."
    )
    HOSTS_LEFT_OUT = "{hosts} are left out: they are bare metal, or have not reported to Placement."
    NO_HINTS = (
        "At microversion {microversion} it does not show scheduler hints, so it may refuse a move "
        "that breaks one. Image properties and zones are taken as they are now, not as at boot."
    )
    NO_GROUPS = "It cannot list server groups now, so it may refuse a move that breaks one."
    GROUP_SET_ASIDE = "Nova cannot show this server group, so {servers} stay put."
    VOLUMES_SET_ASIDE = "It does not show the volumes of {servers}, which stay put. {error}"
    UNKNOWN_AGGREGATE_KEY = (
        "No server enters or leaves this aggregate, since DSM cannot tell what its key {key} "
        "means. If that only labels hosts, add it to [dsm_inventory] label_keys."
    )


class Switch(Code):
    """Why a host was not parked, drained or returned."""

    NOT_TAKEN_OUT = "{host} is not parked: {why}."
    PUT_BACK = "{host} was put back in service: {why}."
    NOT_WOKEN = "{host} is not woken: {why}."
    NOT_DISABLED = "{host} is not disabled: {why}."
    NOT_RETURNED = "{host} is not put back in service: {why}."
    TAKEN_OVER = "{host} was disabled by someone else ({reason})."
    STILL_DOWN = "{host} is powered on, but not up after {seconds} s."
    NOT_BACK = "{host} has not come back within {seconds:g} s."
    STILL_BARRED = "{host} is enabled, but Placement still marks it {trait}."
    NO_MACHINE = (
        "Ironic has no machine for {host}. Run `openstack baremetal node set NODE --extra "
        "compute_node_id={hypervisor}`."
    )
