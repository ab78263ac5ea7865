"""Turns a recorder's lines into a golden file, with what the registry answers for their ids.

python collect.py apicurio|glue|connect|debezium REGISTRY_URL <lines >golden.json
"""

import json
import sys
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit
from urllib.request import Request, urlopen
from uuid import UUID

KIND, URL = sys.argv[1:]
UNKNOWN = 999999999


def ask(request):
    try:
        response = urlopen(request, timeout=30)
    except HTTPError as error:
        response = error
    with response:
        headers = {
            name.lower(): value
            for name, value in response.headers.items()
            if name.lower().startswith(("content-type", "x-registry-", "x-amzn-errortype"))
        }
        # Some errors quote the URL, which differs from run to run.
        body = response.read().decode().replace(urlsplit(URL).netloc, "registry")
        return {"status": response.status, "headers": headers, "body": body}


def add_schema(answers, path):
    """Adds the schema at the path and all that it refers to."""
    for part in (path, f"{path}/references"):
        answers[part] = ask(URL + part)
        assert answers[part]["status"] == 200, answers[part]
    for reference in json.loads(answers[f"{path}/references"]["body"]):
        parts = (reference.get("groupId") or "default", reference["artifactId"], reference["version"])
        escaped = (quote(part, safe="") for part in parts)
        add_schema(answers, "/groups/{}/artifacts/{}/versions/{}".format(*escaped))


def apicurio_answers(case, kind, width):
    answers = {}
    for side in ("key", "value"):
        if case[side] is not None:
            header = f"apicurio.{side}.{kind}Id"
            number = int(case[side][2 : 2 + 2 * width] if width else case["headers"][header], 16)
            add_schema(answers, f"/ids/{kind}Ids/{number}")
    return answers


def apicurio(cases):
    for case in cases:
        case["registry"] = apicurio_answers(case, case["id"], case["id_bytes"])
    ids = [f"/ids/{kind}Ids/{UNKNOWN}" for kind in ("global", "content")]
    paths = [*ids, *(f"{path}/references" for path in ids), "/wrong/path"]
    paths.append("/groups/default/artifacts/unknown/versions/1")
    return {
        "server": json.loads(ask(f"{URL}/system/info")["body"])["version"],
        "cases": cases,
        "missing": {path: ask(URL + path) for path in paths},
    }


def ask_glue(action, request):
    headers = {
        "Content-Type": "application/x-amz-json-1.1",
        "X-Amz-Target": f"AWSGlue.{action}",
        # moto reads the service and the region here, and checks no signature.
        "Authorization": "AWS4-HMAC-SHA256 Credential=test/20260131/us-east-1/glue/aws4_request",
    }
    return ask(Request(URL, json.dumps(request).encode(), headers))


def glue(cases):
    for case in cases:
        ids = [str(UUID(case[side][4:36])) for side in ("key", "value") if case[side]]
        answers = {uuid: ask_glue("GetSchemaVersion", {"SchemaVersionId": uuid}) for uuid in ids}
        assert all(answer["status"] == 200 for answer in answers.values()), answers
        case["registry"] = {uuid: json.loads(answer["body"]) for uuid, answer in answers.items()}
    missing = ask_glue("GetSchemaVersion", {"SchemaVersionId": str(UUID(int=UNKNOWN))})
    return {"cases": cases, "missing": missing}


def connect(cases):
    return {"cases": cases}


def debezium(lines):
    golden = {"oracle": [], "schemas": [], "plain": [], "avro": [], "registry": {}}
    for line in lines:
        if "oracle" in line:
            golden["oracle"] = line["oracle"]
        else:
            golden[line.pop("list")].append(line)
    for case in golden["avro"]:
        golden["registry"] |= apicurio_answers(case, "global", 0)
    return golden


def layout(value, depth=0):
    """JSON with one case or answer a line, which keeps files small and diffs readable."""
    if depth == 2 or not isinstance(value, (list, dict)):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    if isinstance(value, list):
        return "[\n" + ",\n".join(layout(item, depth + 1) for item in value) + "\n]"
    members = (f"{json.dumps(name)}: {layout(item, depth + 1)}" for name, item in value.items())
    return "{\n" + ",\n".join(members) + "\n}"


collect = {"apicurio": apicurio, "glue": glue, "connect": connect, "debezium": debezium}[KIND]
print(layout(collect([json.loads(line) for line in sys.stdin])))
