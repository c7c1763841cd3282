"""RAPD's evaluators, as Nova filters. List them last in `enabled_filters`."""

import itertools
from collections.abc import Iterable
from typing import Any

import nova.conf
from nova.scheduler import filters, utils
from oslo_log import log

from dsm.core.model.usage import Indexes
from dsm.core.placement import formulas
from dsm_nova import plugins
from dsm_nova.rounds import Round
from dsm_nova.worker import Worker, this_worker

LOG = log.getLogger(__name__)


class _LimitFilter(filters.BaseHostFilter):
    limit: int

    def __init__(self, worker: Worker | None = None) -> None:
        self._worker = worker or this_worker()
        self._has_last_word = _only_dsm_follows(type(self).__name__)

    def filter_all(self, filter_obj_list: Iterable[Any], spec_obj: Any) -> list[Any]:
        hosts = list(filter_obj_list)
        if utils.request_is_rebuild(spec_obj):
            return hosts
        try:
            return self._filter(hosts, spec_obj)
        except Exception:
            LOG.exception("%s failed, and passes every host.", type(self).__name__)
            return hosts

    def _filter(self, hosts: list[Any], spec: Any) -> list[Any]:
        if (current := self._worker.round(hosts, spec, type(self))) is None:
            return hosts
        positions = current.positions(hosts)
        if not current.request.names_its_host:
            spared = current.spared
            if not self._has_last_word:
                spared = spared | ~current.settings.strict
            if (refused := current.assessment.breaks(self.limit, spared)).any():
                refused = refused[positions] & (positions >= 0)
                self._explain(current, positions[refused])
                hosts = current.narrow(~refused)
        # Nova does not weigh a lone host.
        if len(hosts) == 1 and (lone := current.positions(hosts)[0]) >= 0:
            self._worker.expect(current, lone)
        return hosts

    def _explain(self, current: Round, refused: Indexes) -> None:
        if LOG.isEnabledFor(log.DEBUG):
            for host in refused:
                reasons = "; ".join(map(str, current.assessment.reasons(host)))
                LOG.debug("%s rejects %s: %s.", type(self).__name__, current.name(host), reasons)


class DsmCpuFilter(_LimitFilter):
    """Passes a host whose CPU use, with the new server, stays within `cpu_limit`."""

    limit = formulas.CPU


class DsmMemoryFilter(_LimitFilter):
    """Passes a host whose memory use, with the new server, stays within `memory_limit`.

    A host whose free memory cannot hold the server never passes.
    """

    limit = formulas.MEMORY


class DsmLoadFilter(_LimitFilter):
    """Passes a host whose weighted use, with the new server, stays within `load_limit`."""

    limit = formulas.LOAD


def all_filters() -> list[type]:
    return plugins.find("dsm.nova.filters")


def _only_dsm_follows(name: str) -> bool:
    enabled = nova.conf.CONF.filter_scheduler.enabled_filters
    ours = {kind.__name__ for kind in _LimitFilter.__subclasses__()}
    later = [other for other in itertools.dropwhile(name.__ne__, enabled) if other not in ours]
    if later:
        LOG.warning(
            "%s comes before %s in enabled_filters, so it cannot know which hosts the request "
            "needs, and leaves its limit to DSM's weighers. List DSM's filters last.",
            name,
            later[0],
        )
    return not later
