"""Can a live migration of a busy server finish?"""

from collections.abc import Iterator

from oslo_config import cfg

from dsm.cli.checks.finding import Finding

AUTO_CONVERGE = cfg.BoolOpt("live_migration_permit_auto_converge", default=False)


def check_convergence(nova: cfg.ConfigOpts) -> Iterator[Finding]:
    """Only a warning: no API shows the option, and the computes may have files of their own."""
    nova.register_opt(AUTO_CONVERGE, "libvirt")
    if nova.libvirt[AUTO_CONVERGE.name]:
        yield Finding("ok", "live migration", "Auto-converge lets busy servers finish their moves.")
        return
    yield Finding(
        "warning",
        "live migration",
        "This nova.conf does not permit auto-converge. Without it, a server that writes memory "
        "faster than it is copied cannot move.",
        f"Set [libvirt] {AUTO_CONVERGE.name} = true on the compute hosts.",
    )
