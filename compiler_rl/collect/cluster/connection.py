"""Connecting to a scheduler, with a message for each way in which that fails."""

import asyncio
import ssl

import distributed
from distributed.comm import addressing

from compiler_rl.collect.cluster import station
from compiler_rl.collect.cluster.settings import Scheduler
from compiler_rl.errors import InputError

_TLS_FLAGS = "--tls_ca_file, --tls_cert and --tls_key"


async def connect(scheduler: Scheduler) -> distributed.Client:
    security = _security(scheduler)
    address = _address(scheduler.address, security)
    client = distributed.Client(
        address,
        security=security,
        timeout=scheduler.connect_seconds,
        asynchronous=True,
        set_as_default=False,
        direct_to_workers=False,
        name="compiler-rl",
    )
    try:
        # Dask's own limit is for each step of the greeting.
        await asyncio.wait_for(client, 1.5 * scheduler.connect_seconds)
    except (OSError, ImportError) as error:
        await client.close()
        advice = (
            f"that {_TLS_FLAGS} are from its certificate authority"
            if address.startswith("tls:")
            else f"that it is given as tls:// with {_TLS_FLAGS} if it uses TLS"
        )
        raise InputError(
            f"Cannot connect to the Dask scheduler at {address} ({_cause(error)}). "
            f"Check --scheduler_address, that `dask scheduler` runs there, and {advice}."
        ) from None
    try:
        await client.run_on_scheduler(station.release)
    except ImportError as error:
        await client.close()
        raise InputError(
            f"The Dask scheduler at {address} cannot read our tasks ({error}). "
            "Install compiler-rl in its environment."
        ) from None
    return client


def _security(scheduler: Scheduler) -> distributed.Security:
    given = {
        "tls_ca_file": scheduler.ca_file,
        "tls_client_cert": scheduler.cert,
        "tls_client_key": scheduler.key,
    }
    security = distributed.Security(**{name: str(path) for name, path in given.items() if path})
    settings = security.get_tls_config_for_role("client")
    files = [settings[name] for name in ("ca_file", "cert", "key") if settings[name]]
    try:
        context = security.get_connection_args("client")["ssl_context"]
    except OSError as error:
        cause = "not matching PEM files" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(
            f"Cannot use the TLS files {', '.join(files)}: {cause}. Correct {_TLS_FLAGS}."
        ) from None
    if not context and (security.require_encryption or scheduler.address.startswith("tls:")):
        raise InputError(
            f"A TLS connection to {scheduler.address} needs a certificate. Give {_TLS_FLAGS}."
        )
    return security


def _address(text: str, security: distributed.Security) -> str:
    usual = "tls" if security.require_encryption else "tcp"
    scheme, _, place = (text if "://" in text else f"{usual}://{text}").partition("://")
    try:
        host, port = addressing.parse_host_port(place)
    except ValueError:
        host, port = "", 0
    if scheme not in ("tcp", "tls") or not host or not 0 < port < 1 << 16:
        raise InputError(
            f"--scheduler_address is {text!r}. Write it as tcp://HOST:PORT or tls://HOST:PORT."
        )
    if scheme == "tcp" and security.require_encryption:
        raise InputError(f"{text} is not encrypted, but TLS is asked for. Write tls://{place}.")
    return f"{scheme}://{place}"


def _cause(error: BaseException) -> str:
    while error.__cause__ and str(error.__cause__):
        error = error.__cause__
    return getattr(error, "strerror", None) or str(error) or "it does not answer"
