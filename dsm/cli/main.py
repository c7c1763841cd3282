"""The `dsm` command. A subcommand is imported only when it runs, so `--help` is quick."""

import pkgutil
from typing import Any, NamedTuple

import click

from dsm.core.errors import DsmError, InvalidInput
from dsm.core.wording import printable


class _Command(NamedTuple):
    path: str
    summary: str
    extra: str | None = None


JOBS = {
    "Try it without a cloud": {
        "demo": _Command("dsm_sandbox.demo:demo", "Watch DSM run a local OpenStack.", "sandbox"),
        "sandbox": _Command(
            "dsm_sandbox.cli:sandbox", "Start or stop a local OpenStack.", "sandbox"
        ),
        "simulate": _Command("dsm.cli.simulate:simulate", "Replay days of load under each policy."),
        "experiment": _Command("dsm.cli.experiment:experiment", "Repeat the dual-threshold paper."),
    },
    "Ask what DSM would do": {
        "snapshot": _Command("dsm.cli.snapshot:snapshot", "Read a live cloud into a file."),
        "plan": _Command("dsm.cli.plan:plan", "Show what a strategy would do with a snapshot."),
        "explain": _Command("dsm.cli.explain:explain", "Say why a server stays, moves or fits."),
        "capacity": _Command(
            "dsm.cli.capacity:capacity", "Say how much more fits, or can be lost."
        ),
        "usage": _Command("dsm.cli.usage:usage", "List what projects reserve, use and could free."),
    },
    "Operate a cloud": {
        "pause": _Command("dsm.cli.pause:pause", "Let DSM start no further step."),
        "resume": _Command("dsm.cli.pause:resume", "End a pause."),
        "check": _Command("dsm.cli.check:check", "Find the usual mistakes in an installation."),
        "history": _Command("dsm.cli.history:history", "Show what DSM did, and whether it helped."),
        "exporter": _Command("dsm.cli.exporter:exporter", "Serve metrics to Prometheus."),
    },
    "Take hosts out of service": {
        "drain": _Command("dsm.cli.maintenance.drain:drain", "Disable hosts and empty them."),
        "undrain": _Command("dsm.cli.maintenance.drain:undrain", "Put drained hosts back."),
        "maintain": _Command("dsm.cli.maintenance.maintain:maintain", "Patch hosts in waves."),
        "wake": _Command("dsm.cli.maintenance.drain:wake", "Put all parked hosts back."),
    },
    "Docker nodes": {
        "container": _Command("dsm_docker.cli:container", "Schedule Docker containers.", "docker"),
    },
}
COMMANDS = {name: command for job in JOBS.values() for name, command in job.items()}


class _Dsm(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if (command := COMMANDS.get(cmd_name)) is None:
            return None
        try:
            return pkgutil.resolve_name(command.path)
        except ModuleNotFoundError as error:
            raise _lacking_extra(cmd_name, error) from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for job, commands in JOBS.items():
            rows = [(name.ljust(width), command.summary) for name, command in commands.items()]
            with formatter.section(job):
                formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except DsmError as error:
            # Others may quote a log.
            lines = [str(error)] if isinstance(error, InvalidInput) else str(error).split("\n")
            raise click.ClickException("\n".join(map(printable, lines))) from None
        except MemoryError:
            raise click.ClickException("This needs more memory than there is.") from None
        except ModuleNotFoundError as error:
            raise _lacking_extra(ctx.invoked_subcommand or "", error) from None


def _lacking_extra(name: str, error: ModuleNotFoundError) -> Exception:
    if name not in COMMANDS or (extra := COMMANDS[name].extra) is None:
        return error
    return click.ClickException(
        f"{error}. Install DSM with its `{extra}` extra to use `dsm {name}`."
    )


@click.group(cls=_Dsm, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="openstack-dsm")
def main() -> None:
    """Run an OpenStack cloud by what its servers really use.

    \b
    Example:
      dsm snapshot --help
      dsm plan cloud.json --strategy consolidate
    """
