"""The parameters of `scale`, and what each mode makes of them."""

from typing import Annotated, NamedTuple

from msgspec import Meta

from dsm.core.model.service import HOST_FAILURE, MAX_OUTAGE
from dsm.core.parameters import Parameters


class ScalePolicy(NamedTuple):
    """The defaults are those of `safe` mode."""

    forecast: bool = True  # Otherwise size for the latest rate.
    measured_contention: bool = True  # Otherwise every server is taken to use all it was sold.
    even_split: bool = False  # Otherwise the load balancer sends less to a slow member.
    least_hosts: int = 2
    headroom: float = 0.14
    scale_in_delay: float = 600
    max_rejection: float = 0.001
    host_failure: float = HOST_FAILURE
    max_outage: float = MAX_OUTAGE


PAPER = ScalePolicy(
    forecast=False,
    measured_contention=False,
    even_split=True,
    least_hosts=1,
    headroom=0,
    scale_in_delay=0,
    max_rejection=1,
)


class ScaleParameters(Parameters, frozen=True, kw_only=True):
    headroom: Annotated[
        Annotated[float, Meta(ge=0, le=10)] | None,
        Meta(description="Least spare capacity, as a share of the rate. Default 0.14; paper 0."),
    ] = None
    scale_in_delay: Annotated[
        Annotated[float, Meta(ge=0, le=3600)] | None,
        Meta(description="Seconds for which a past rate keeps its members. Default 600; paper 0."),
    ] = None
    max_rejection: Annotated[
        Annotated[float, Meta(ge=1e-9, le=1)] | None,
        Meta(description="Share of requests that a full queue may drop. Default 0.001; paper 1."),
    ] = None
    host_failure: Annotated[
        float, Meta(gt=0, le=1, description="The chance that a host fails, for each member on it.")
    ] = HOST_FAILURE
    max_outage: Annotated[
        float, Meta(gt=0, le=1, description="Bound on Bs, the chance that all hosts used fail.")
    ] = MAX_OUTAGE

    @property
    def policy(self) -> ScalePolicy:
        given = {name: getattr(self, name, None) for name in ScalePolicy._fields}
        mode = PAPER if self.mode == "paper" else ScalePolicy()
        return mode._replace(**{name: v for name, v in given.items() if v is not None})
