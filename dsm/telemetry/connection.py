"""An HTTP connection whose failures name their cause, and never a password."""

from typing import Any, TypeVar
from urllib import parse

import msgspec
from keystoneauth1 import exceptions, loading
from keystoneauth1.adapter import Adapter
from keystoneauth1.http_basic import HTTPBasicAuth
from keystoneauth1.session import Session
from oslo_config import cfg

from dsm.core.errors import InvalidInput, Unavailable
from dsm.telemetry import options

Reply = TypeVar("Reply")


class ErrorReply(Unavailable):
    """The service answered, with an error."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Connection:
    def __init__(self, service: str, timeout_s: float, adapter: Adapter) -> None:
        self.adapter = adapter
        self.timeout_s = timeout_s
        url = adapter.endpoint_override
        self.title = f"{service} at {url}" if url else service

    def call(self, method: str, path: str, shape: type[Reply], **request: Any) -> Reply:
        try:
            response = self.adapter.request(
                path,
                method,
                # Prometheus takes longer to compress a reply than a network takes to carry it.
                headers={"Accept": "application/json", "Accept-Encoding": "identity"},
                timeout=self.timeout_s,
                raise_exc=False,
                log=False,
                **request,
            )
        except (exceptions.ClientException, OSError) as error:
            raise Unavailable(f"{self.title} {self._trouble(error)}") from None
        if not response.ok:
            raise ErrorReply(
                f"{self.title} answered {response.status_code}: {_complaint(response)}",
                response.status_code,
            )
        try:
            return msgspec.json.decode(response.content, type=shape)
        except msgspec.DecodeError as error:
            raise Unavailable(
                f"{self.title} gave a reply that is not its API's ({error}). "
                "Check [dsm_telemetry] url."
            ) from None

    def _trouble(self, error: Exception) -> str:
        if isinstance(error, exceptions.ConnectTimeout):
            return f"gave no answer in {self.timeout_s:g} s. See [dsm_telemetry] timeout."
        if isinstance(error, exceptions.SSLError):
            return f"failed the TLS handshake: {_root_cause(error)}. Check `cafile` and `certfile`."
        if isinstance(error, exceptions.ConnectionError | OSError):
            return f"cannot be reached: {_root_cause(error)}."
        return f"cannot be reached through Keystone: {error}"


def direct(conf: cfg.ConfigOpts, service: str, url: str, **defaults: Any) -> Connection:
    """Connect to an address, with `defaults` for what `[dsm_telemetry]` does not say."""
    own = conf[options.GROUP]
    address = parse.urlsplit(url)
    auth = _auth_of(conf, options.GROUP) or defaults.get("auth")
    if address.username:
        user, password = parse.unquote(address.username), parse.unquote(address.password or "")
        auth = HTTPBasicAuth(username=user, password=password)
    certfile, keyfile = (own[key] or defaults.get(key) for key in ("certfile", "keyfile"))
    session = Session(
        auth,
        verify=not own.insecure and (own.cafile or defaults.get("verify") or True),
        cert=(certfile, keyfile) if certfile and keyfile else certfile,
        timeout=own.timeout,
    )
    public = address._replace(netloc=address.netloc.rpartition("@")[2]).geturl()
    adapter = Adapter(session, endpoint_override=public.rstrip("/"))
    return Connection(service, own.timeout, adapter)


def through_keystone(
    conf: cfg.ConfigOpts, service: str, keystone: Session | None, **entry: Any
) -> Connection:
    """Connect as DSM's own user, the caller or Watcher, to `url` or to the catalog's `entry`."""
    own = conf[options.GROUP]
    keystone = session_of(conf, options.GROUP) or keystone or session_of(conf, options.WATCHER_AUTH)
    if own.url:
        defaults = {"auth": keystone.auth, "verify": keystone.verify} if keystone else {}
        return direct(conf, service, own.url, **defaults)
    if keystone is None:
        raise InvalidInput(
            f"DSM has no credentials to find {service} with. "
            "Set auth_type and its options, or auth_section, in [dsm_telemetry]."
        )
    entry.update({key: own[key] for key in ("interface", "region_name") if own[key]})
    return Connection(service, own.timeout, Adapter(keystone, **entry))


def session_of(conf: cfg.ConfigOpts, group: str) -> Session | None:
    """A session with the credentials of a section, if it has any."""
    if group not in conf or (auth := _auth_of(conf, group)) is None:
        return None
    session = loading.load_session_from_conf_options(conf, group, auth=auth)
    session.timeout = session.timeout or options.TIMEOUT_S
    return session


def _auth_of(conf: cfg.ConfigOpts, group: str) -> Any:
    try:
        return loading.load_auth_from_conf_options(conf, group)
    except exceptions.AuthPluginException as error:
        raise InvalidInput(f"The credentials in [{group}] are not usable: {error}") from None


def _complaint(response: Any) -> str:
    if response.status_code in (401, 403):
        return "it does not accept DSM's credentials. Check the user, its password and its roles."
    return " ".join(response.text[:500].split())


def _root_cause(error: BaseException) -> BaseException:
    while (cause := error.__cause__ or error.__context__) is not None:
        error = cause
    return error
