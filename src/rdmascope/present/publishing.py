"""Handing metrics to Prometheus: as a file for node_exporter, or over HTTP."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, generate_latest, start_http_server, write_to_textfile
from prometheus_client.core import Metric

from rdmascope.errors import RdmascopeError
from rdmascope.files.destination import Destination, Existing, is_pipe
from rdmascope.present.metrics import PREFIX
from rdmascope.units import printable

_OPENING = f"# HELP {PREFIX}".encode()


class Publisher:
    """Holds the latest metrics. Make it before the work starts, as it checks the file's name."""

    def __init__(self, path: str | None, inputs: Iterable[str], existing: Existing) -> None:
        if path in ("", "-"):
            raise RdmascopeError("--prometheus needs the name of a file, such as rdmascope.prom")
        if path is not None:
            with Destination(path, inputs, Existing.REPLACE if _is_ours(path) else existing) as trial:
                if trial.is_compressed:
                    raise RdmascopeError("Prometheus reads no compressed file: give --prometheus a name like x.prom")
        self._path = path
        self._metrics: Sequence[Metric] = ()
        self._registry = CollectorRegistry()
        self._registry.register(self)

    def collect(self) -> Sequence[Metric]:
        return self._metrics

    def publish(self, metrics: Sequence[Metric]) -> None:
        self._metrics = metrics
        if self._path is None:
            return
        if is_pipe(self._path):  # which a rename would replace
            with Destination(self._path) as pipe:
                pipe.write(generate_latest(self._registry))
            return
        try:
            write_to_textfile(os.path.realpath(self._path), self._registry)
        except OSError as error:
            raise RdmascopeError(f"cannot write {printable(self._path)}: {error.strerror}") from None

    @contextmanager
    def serving(self, host: str, port: int) -> Iterator[str]:
        """Gives the URL."""
        name = printable(f"[{host}]" if ":" in host else host)
        try:
            server, _ = start_http_server(port, host, self._registry)
        except (OSError, UnicodeError) as error:
            raise RdmascopeError(f"cannot listen on {name}:{port}: {getattr(error, 'strerror', error)}") from None
        with server:
            try:
                yield f"http://{name}:{server.server_port}/metrics"
            finally:
                server.shutdown()


def _is_ours(path: str) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return file.read(len(_OPENING)) == _OPENING
