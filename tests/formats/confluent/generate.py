"""Writes golden.json: events from Confluent's own serializers, and the registry that they filled.

pip install 'confluent-kafka[avro,json,protobuf,schemaregistry]' grpcio-tools
python generate.py
"""

import importlib
import json
import sys
import tempfile
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import grpc_tools.protoc
from confluent_kafka import version
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
    prefix_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, timestamp_pb2

HERE = Path(__file__).parent
AT = datetime(2026, 1, 31, 9, 30, 0, 250000, UTC)
registry = SchemaRegistryClient.new_client({"url": "mock://"})
events = []


def record(name, **types):
    fields = [{"name": field, "type": kind} for field, kind in types.items()]
    return json.dumps({"type": "record", "name": name, "namespace": "shop", "fields": fields})


def send(kind, serializer, value, type_name):
    for framing in (prefix_schema_id_serializer, header_schema_id_serializer):
        context = SerializationContext(f"{kind}-{len(events) // 2}", MessageField.VALUE, [])
        payload = serializer({"schema.id.serializer": framing})(value, context)
        headers = {name: data.hex() for name, data in context.headers}
        events.append(
            {"format": kind, "type": type_name, "payload": payload.hex(), "headers": headers}
        )


def send_avro():
    amount = {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}
    money = Schema(record("Money", currency="string", amount=amount), "AVRO")
    stored = registry.register_schema_full_response("money", money)
    at = {"type": "long", "logicalType": "timestamp-millis"}
    order = Schema(
        record("Order", at=at, id="long", total=["null", "shop.Money"]),
        "AVRO",
        [SchemaReference("shop.Money", "money", stored.version)],
    )
    value = {"at": AT, "id": -7, "total": {"currency": "€", "amount": Decimal("-12.34")}}
    send("avro", lambda conf: AvroSerializer(registry, order, conf=conf), value, "shop.Order")


def send_json():
    schema = json.dumps({"title": "Order", "type": "object"})
    value = {"at": AT.isoformat(), "id": -7, "total": {"currency": "€", "amount": -12.34}}
    send("json", lambda conf: JSONSerializer(schema, registry, conf=conf), value, "NULL")


def compile_protos():
    imported = descriptor_pb2.FileDescriptorSet()
    for module in (decimal_pb2, timestamp_pb2):
        module.DESCRIPTOR.CopyToProto(imported.file.add())
    with tempfile.TemporaryDirectory() as out:
        Path(out, "imported").write_bytes(imported.SerializeToString())
        flags = [f"-I{HERE}", f"--descriptor_set_in={out}/imported", f"--python_out={out}"]
        assert grpc_tools.protoc.main(["protoc", *flags, "money.proto", "order.proto"]) == 0
        sys.path[:0] = [out, str(Path(decimal_pb2.__file__).parents[2])]
        return importlib.import_module("order_pb2")


def send_protobuf():
    shop = compile_protos()
    total = {"currency": "€", "amount": {"value": (-1234).to_bytes(2, signed=True), "scale": 2}}
    for kind in (shop.Order, shop.Return.Refund):
        send(
            "protobuf",
            lambda conf, kind=kind: ProtobufSerializer(kind, registry, conf),
            kind(at=AT, id=-7, total=total),
            kind.DESCRIPTOR.full_name,
        )


def answers():
    by_path = {}
    for stored in registry._store.schema_id_index.values():
        subject = f"/subjects/{stored.subject}/versions/{stored.version}"
        for path in (f"/schemas/ids/{stored.schema_id}", f"/schemas/guids/{stored.guid}", subject):
            by_path[path] = stored.schema.to_dict()
    return by_path


send_avro()
send_json()
send_protobuf()
golden = {"confluent-kafka": version(), "events": events, "registry": answers()}
(HERE / "golden.json").write_text(json.dumps(golden, indent=1) + "\n")
