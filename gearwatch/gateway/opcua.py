"""A read-only OPC UA server. A variable's node id is DEVICE/ASSET/TAG, so it never moves."""

import gc
import logging
import socket
import time
from collections.abc import Awaitable, Callable
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from asyncua import ua
from asyncua.common.node import Node
from asyncua.crypto import uacrypto
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.server.internal_server import InternalServer
from asyncua.server.server import Server
from asyncua.server.user_managers import UserManager
from asyncua.ua.attribute_ids import AttributeIds
from asyncua.ua.object_ids import ObjectIds
from asyncua.ua.status_codes import StatusCodes
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from firmware_bridge.errors import InputError
from gearwatch.gateway.board import Change
from gearwatch.gateway.config import OpcUaSettings
from gearwatch.gateway.output import Context, Output, cannot_listen
from gearwatch.gateway.tags import TAGS, Reading, Tag, Values

_log = logging.getLogger(__name__)

LoadedT = TypeVar("LoadedT")

NAMESPACE = "urn:gearwatch"
# Every other id is text, so no device's name can clash with this one.
_ROOT = 1
_INDEX = 2
_VARIABLES = {"quality": Tag(str, "good, stale, offline or removed"), **TAGS}
_TYPES = {
    int: ua.VariantType.Int32,
    float: ua.VariantType.Double,
    bool: ua.VariantType.Boolean,
    str: ua.VariantType.String,
}
_ENCRYPTED = [
    ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt,
    ua.SecurityPolicyType.Aes128Sha256RsaOaep_SignAndEncrypt,
    ua.SecurityPolicyType.Aes256Sha256RsaPss_SignAndEncrypt,
]
_GOOD = ua.StatusCode()
_NO_DATA = ua.StatusCode(ua.UInt32(StatusCodes.BadNoData))
_UNHEARD = ua.StatusCode(ua.UInt32(StatusCodes.BadNoCommunication))
# A large fleet's nodes take seconds to make, and the other outputs must go on meanwhile.
_BUILD_FOR_S = 0.1
_MOST_STRANGERS_LOGGED = 100


async def load(loader: Callable[[Path], Awaitable[LoadedT]], path: Path) -> LoadedT:
    """A certificate or a key. Raises InputError."""
    try:
        return await loader(path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{path} is not the certificate or key that belongs here; give one without a "
            "passphrase, in PEM if its name ends in .pem and otherwise in DER"
        ) from error


def application_uri(certificate: x509.Certificate, path: Path) -> str:
    """Peers insist that an application goes by the URI in its certificate. Raises InputError."""
    for extension in certificate.extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName):
            for uri in extension.value.get_values_for_type(x509.UniformResourceIdentifier):
                return uri
    raise InputError(f"{path} has no URI among its alternative names; OPC UA needs one")


class _Readers(UserManager):
    """Nobody is an administrator. With certificates, only those that are listed may read."""

    def __init__(self, trusted: set[bytes]) -> None:
        self._trusted = trusted
        self._strangers = 0

    def get_user(
        self, iserver: Any, username: Any = None, password: Any = None, certificate: Any = None
    ) -> User | None:
        # A client may send its issuers' certificates after its own.
        if not self._trusted or (certificate or b"").startswith(tuple(self._trusted)):
            return User(role=UserRole.User)
        self._strangers += 1
        if self._strangers <= _MOST_STRANGERS_LOGGED:
            _log.warning("refused an OPC UA client that is not in opcua.client_cert_files")
        return None


class OpcUa(Output):
    def __init__(self, context: Context) -> None:
        assert context.config.opcua
        self._settings, self._board = context.config.opcua, context.board
        self._devices: dict[str, Node] = {}
        self._nodes: dict[str, dict[str, ua.NodeId]] = {}
        self._unbuilt: dict[str, None] = {}

    async def start(self) -> str:
        self._server = server = await _server(self._settings)
        await server.register_namespace(NAMESPACE)
        self._root = await server.nodes.objects.add_folder_with_id(_id(_ROOT), _name("gearwatch"))
        # Clients that reconnect must find the nodes that they had.
        for name in self._board.fleet.assets:
            await self._build(Reading(name, unix_s=time.time()))
        try:
            await server.start()
        except OSError as error:
            raise cannot_listen("opcua", self._settings.listen, error.strerror) from error
        return f"OPC UA is at {server.endpoint.geturl()}"

    async def show(self, changes: list[Change]) -> None:
        for reading, values, quality_changed in changes:
            if reading.name not in self._nodes:
                self._unbuilt[reading.name] = None
            else:
                await self._write(reading, None if quality_changed else values)
        until = time.monotonic() + _BUILD_FOR_S
        while self._unbuilt and time.monotonic() < until:
            if new := self._board.readings.get(self._unbuilt.popitem()[0]):
                await self._build(new)

    async def close(self) -> None:
        await self._server.stop()

    async def _build(self, reading: Reading) -> None:
        device, asset = reading.name.split("/")
        if device not in self._devices:
            self._devices[device] = await self._root.add_folder_with_id(_id(device), _name(device))
        parent = await self._devices[device].add_object_with_id(_id(reading.name), _name(asset))
        nodes = self._nodes[reading.name] = {k: _id(f"{reading.name}/{k}") for k in _VARIABLES}
        items = [_variable(parent.nodeid, node, key) for key, node in nodes.items()]
        for result in await self._server.iserver.isession.add_nodes(items):
            result.StatusCode.check()
        await self._write(reading, None)
        gc.freeze()  # a full collection would walk every node, and stall the loop

    async def _write(self, reading: Reading, only: Values | None) -> None:
        nodes, write = self._nodes[reading.name], self._server.iserver.aspace.write_attribute_value
        measured, now = datetime.fromtimestamp(reading.unix_s, timezone.utc), _now()
        bad = _NO_DATA if reading.quality == "good" else _UNHEARD
        for key, value in (only or {"quality": reading.quality, **reading.values}).items():
            if value is None:
                variant, status = ua.Variant(), bad
            else:
                variant, status = ua.Variant(value, _TYPES[_VARIABLES[key].kind]), _GOOD
            data = ua.DataValue(variant, status, measured, now)
            await write(nodes[key], AttributeIds.Value, data)


async def _server(settings: OpcUaSettings) -> Server:
    clients = [await load(uacrypto.load_certificate, path) for path in settings.client_cert_files]
    readers = _Readers({certificate.public_bytes(Encoding.DER) for certificate in clients})
    server = Server(InternalServer(readers))
    uri = f"urn:{socket.gethostname()}:gearwatch"
    if settings.cert_file and settings.key_file:
        certificate = await load(uacrypto.load_certificate, settings.cert_file)
        key = await load(uacrypto.load_private_key, settings.key_file)
        if key.public_key() != certificate.public_key():
            raise InputError(f"{settings.key_file} is not the key of {settings.cert_file}")
        server.iserver.certificate, server.iserver.private_key = certificate, key
        uri = application_uri(certificate, settings.cert_file)
    server.set_security_policy(_ENCRYPTED if clients else [ua.SecurityPolicyType.NoSecurity])
    server.set_identity_tokens([ua.AnonymousIdentityToken])
    server.set_endpoint(f"opc.tcp://{settings.listen}/")
    server.name, server.product_uri = "gearwatch", NAMESPACE
    await server.init()
    # The application's URI gets index 1. The namespace must differ, to get index 2 as documented.
    if uri == NAMESPACE:
        raise InputError(f"{settings.cert_file} needs a URI of its own, such as urn:HOST:gearwatch")
    await server.set_application_uri(uri)
    await server.set_build_info(NAMESPACE, "", "gearwatch", version("gearwatch"), "", _now())
    return server


def _variable(parent: ua.NodeId, node: ua.NodeId, key: str) -> ua.AddNodesItem:
    tag, attributes, item = _VARIABLES[key], ua.VariableAttributes(), ua.AddNodesItem()
    attributes.DisplayName = ua.LocalizedText(key)
    attributes.Description = ua.LocalizedText(tag.meaning)
    attributes.DataType = _standard(_TYPES[tag.kind].value)
    attributes.ValueRank = ua.Int32(ua.ValueRank.Scalar)
    attributes.AccessLevel = attributes.UserAccessLevel = ua.AccessLevel.CurrentRead.mask
    item.ParentNodeId, item.RequestedNewNodeId, item.BrowseName = parent, node, _name(key)
    item.NodeClass, item.NodeAttributes = ua.NodeClass.Variable, attributes
    item.ReferenceTypeId = _standard(ObjectIds.HasComponent)
    item.TypeDefinition = _standard(ObjectIds.BaseDataVariableType)
    return item


def _standard(number: int) -> ua.NodeId:
    return ua.NodeId(ua.Int32(number))


def _id(identifier: Any) -> ua.NodeId:
    return ua.NodeId(identifier, ua.Int16(_INDEX))


def _name(text: str) -> ua.QualifiedName:
    return ua.QualifiedName(text, _INDEX)


def _now() -> datetime:
    return datetime.now(timezone.utc)
