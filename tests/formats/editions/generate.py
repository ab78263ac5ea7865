"""Writes golden.json: each file's descriptor from protoc, and an event from Google's library.

pip install grpcio-tools
python generate.py
"""

import base64
import json
import tempfile
from pathlib import Path

import grpc_tools.protoc
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    json_format,
    message_factory,
)

HERE = Path(__file__).parent.resolve()
BUILT_IN = Path(grpc_tools.__file__).parent / "_proto"
EVENT = {
    "usual": 1,
    "unusual": 2,
    "text": "a",
    "color": "BLUE",
    "part": {"amount": 3},
    "other_part": {"amount": 4},
    "list": [1, 2],
    "other_list": [3, 4],
    "parts": {"k": {"amount": 5}},
    "chosen": 6,
}

golden = {"event": EVENT}
with tempfile.TemporaryDirectory() as folder:
    for name in ["explicit", "implicit"]:
        arguments = [f"-I{HERE}", f"-I{BUILT_IN}", f"-o{folder}/set", f"{name}.proto"]
        assert grpc_tools.protoc.main(["protoc", *arguments]) == 0
        [file] = descriptor_pb2.FileDescriptorSet.FromString(Path(folder, "set").read_bytes()).file
        descriptor = base64.b64encode(file.SerializeToString()).decode()

        pool = descriptor_pool.Default()
        # The import only defines options for C++, and the library lacks it.
        file.ClearField("dependency")
        pool.Add(file)
        event = message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{file.package}.Event"))
        payload = json_format.ParseDict(EVENT, event()).SerializeToString()
        golden[name] = {"descriptor": descriptor, "payload": base64.b64encode(payload).decode()}
(HERE / "golden.json").write_text(json.dumps(golden, indent=1) + "\n")
