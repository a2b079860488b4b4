"""Reading a number from an OPC UA server."""

import asyncio

from asyncua import ua
from asyncua.client.client import Client
from asyncua.crypto import uacrypto
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256
from asyncua.ua.uaerrors import UaError, UaStatusCodeError
from cryptography.hazmat.primitives.serialization import Encoding

from firmware_bridge.errors import InputError, SourceError
from gearwatch.gateway.config import OpcUaInput, read_secret
from gearwatch.gateway.opcua import application_uri, load

_TIMEOUT_S = 2.0
# A PLC has few sessions, and keeps a lost one for this long.
_SESSION_MS = 30_000


class OpcUaPeer:
    def __init__(self, settings: OpcUaInput) -> None:
        self._settings = settings
        self._password = ""
        self._client: Client | None = None
        self._turn = asyncio.Lock()

    async def prepare(self, settings: OpcUaInput) -> None:
        try:
            ua.ExpandedNodeId.from_string(settings.node)
        except UaError as error:
            raise InputError(
                f"inputs: '{settings.node}' is no OPC UA node id; expected one like ns=2;s=Speed"
            ) from error
        if settings.username:
            variable, file = settings.password_env, settings.password_file
            self._password = read_secret(variable, file, "inputs.opcua.password_env")
        await self._new_client()

    async def read(self, settings: OpcUaInput) -> float:
        async with self._turn:
            try:
                if self._client is None:
                    self._client = await self._new_client()
                    await self._client.connect()
                node = self._client.get_node(await _node_id(self._client, settings.node))
                data = await node.read_data_value(raise_on_bad_status=False)
            except Exception as error:  # asyncua's failures have no common family
                await self.close()
                cause = type(error).__name__ if isinstance(error, UaStatusCodeError) else ""
                raise SourceError(f"cannot read from {settings.url} {cause}".strip()) from error
        if data.StatusCode and not data.StatusCode.is_good():
            raise SourceError(f"{settings.node} is {data.StatusCode.name}")
        value = data.Value.Value if data.Value else None
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise SourceError(f"{settings.node} holds no number")
        return float(value)

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await asyncio.gather(client.disconnect(), return_exceptions=True)

    async def _new_client(self) -> Client:
        """Raises InputError."""
        settings = self._settings
        client = Client(settings.url, timeout=_TIMEOUT_S, watchdog_intervall=_TIMEOUT_S)
        client.name = client.description = "gearwatch"
        client.session_timeout = _SESSION_MS
        if settings.username:
            client.set_user(settings.username)
            client.set_password(self._password)
        if settings.cert_file and settings.key_file and settings.server_cert_file:
            own = await load(uacrypto.load_certificate, settings.cert_file)
            server = await load(uacrypto.load_certificate, settings.server_cert_file)
            await load(uacrypto.load_private_key, settings.key_file)
            client.application_uri = application_uri(own, settings.cert_file)
            await client.set_security(
                SecurityPolicyBasic256Sha256,
                settings.cert_file,
                settings.key_file,
                server_certificate=server.public_bytes(Encoding.DER),
            )
        return client


async def _node_id(client: Client, text: str) -> ua.NodeId:
    """With `nsu=`, the namespace is named by its URI, since its index may move."""
    node = ua.ExpandedNodeId.from_string(text)
    uri = node.NamespaceUri
    index = await client.get_namespace_index(uri) if uri else node.NamespaceIndex
    return ua.NodeId(node.Identifier, ua.Int16(index))
