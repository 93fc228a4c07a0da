"""The listening socket of an HTTP server, and its access token."""

import secrets
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import click

from finwake.pipeline.utils.network import (
    get_reachable_hosts,
    is_loopback,
    open_listener,
    parse_address,
)
from finwake.stages.core.errors import FinwakeError

MIN_TOKEN_LENGTH = 16


@dataclass(frozen=True)
class HttpEndpoint:
    listener: socket.socket
    token: str

    @classmethod
    def open(cls, address: str) -> Self:
        """Listen at HOST:PORT.

        Raises:
            FinwakeError: If `address` is invalid or in use, or the stored token is too short.
        """
        listener = open_listener(*parse_address(address), socket.SOCK_STREAM)
        try:
            return cls(listener, _load_or_create_token())
        except OSError:
            if not is_loopback(listener.getsockname()[0]):
                raise
            return cls(listener, secrets.token_urlsafe())  # loopback clients need no token

    @property
    def is_loopback_only(self) -> bool:
        return is_loopback(self.listener.getsockname()[0])

    @property
    def url(self) -> str:
        """The URL for a browser, which has the token only if that is required."""
        return self.token_urls[0].partition("?")[0] if self.is_loopback_only else self.token_urls[0]

    @property
    def token_urls(self) -> list[str]:
        """One URL with the token for each network. Only these work in another site's iframe."""
        port = self.listener.getsockname()[1]
        hosts = get_reachable_hosts(self.listener) or ["localhost"]
        url_hosts = (f"[{host}]" if ":" in host else host for host in hosts)
        return [f"http://{host}:{port}/?token={self.token}" for host in url_hosts]


def _load_or_create_token() -> str:
    path = Path(click.get_app_dir("finwake")) / "token"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)
    if not (token := path.read_text(errors="replace").strip()):
        path.write_text(token := secrets.token_urlsafe())
    if len(token) < MIN_TOKEN_LENGTH:
        raise FinwakeError(f"the token in {path} is too short: delete the file for a new one")
    return token
