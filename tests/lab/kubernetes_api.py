"""A stub Kubernetes API server on loopback, for the real kubectl. It records every request."""

import asyncio
import copy
import json
import os
import socket
import threading
from dataclasses import dataclass

from aiohttp import web

from tests.lab.install import get_kubectl_path
from tests.lab.kubernetes_cluster import RESOURCES, TIMESTAMP, ApiError, Cluster, get_owner_name
from tests.lab.kubernetes_protobuf import decode_secret

DEFAULT_NAMESPACE = "context-default"
_STDIN, _STDOUT, _STATUS, _CLOSE = 0, 1, 3, 255
_GROUP_VERSIONS = {
    f"api/{name}" if name == "v1" else f"apis/{name}": name
    for name in (resource.group_version for resource in RESOURCES)
}


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict
    body: dict | None


@dataclass(frozen=True)
class Exec:
    namespace: str
    pod: dict
    container: str
    argv: list[str]
    has_stdin: bool
    stdin: bytes
    sibling_pods: list[dict]
    """The other pods of the same workload at that time, terminating ones included."""


class KubernetesApi:
    """A context manager. `environment` confines kubectl to this server."""

    def __init__(self, directory):
        self.cluster = Cluster()
        self.requests = []
        """Without discovery."""
        self.execs = []
        self.respond_to_exec = lambda call: (0, b"")
        """Returns the exit code and the stdout for an `Exec`."""
        self._socket = socket.create_server(("127.0.0.1", 0))
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self.environment = _write_environment(directory, self._socket.getsockname()[1])

    def __enter__(self):
        self._thread.start()
        self._runner = asyncio.run_coroutine_threadsafe(self._start_server(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start_server(self):
        app = web.Application(middlewares=[_report_api_errors])
        for path, document in _build_discovery().items():
            app.router.add_get(path, _build_handler(document))
        for prefix in ("/api/{version}", "/apis/{group}/{version}"):
            for suffix in ("", "/{name}", "/{name}/{subresource}"):
                path = prefix + "/namespaces/{namespace}/{plural}" + suffix
                app.router.add_route("*", path, self._handle_request)
        # kubectl asks for the namespace after a 404, to build its error message.
        app.router.add_get("/api/v1/namespaces/{name}", _build_handler({"kind": "Namespace"}))
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        await web.SockSite(runner, self._socket).start()
        return runner

    async def _handle_request(self, request):
        body = await _read_body(request)
        self.requests.append(Request(request.method, request.path, dict(request.query), body))
        route = request.match_info
        resource, namespace = _find_resource(route), route["namespace"]
        if "name" not in route:
            if request.method == "POST":
                return web.json_response(self.cluster.create_object(namespace, body), status=201)
            return await self._list_objects(request, resource, namespace)
        key = (resource.kind, namespace, route["name"])
        document = self.cluster.get_object(*key)
        if request.method == "PATCH":
            is_strategic = "strategic" in request.content_type
            document = self.cluster.patch_object(*key, body, is_strategic)
        match request.method, route.get("subresource"):
            case "GET" | "PATCH", None:
                return web.json_response(document)
            case "GET" | "PATCH", "scale" if resource.is_scalable:
                return web.json_response(_build_scale(document))
            case "GET", "log":
                container = _select_container(request, document)
                return web.Response(text=f"log of {route['name']}/{container}\n")
            case "GET", "exec":
                return await self._handle_exec(request, document)
        raise ApiError(405, "MethodNotAllowed", f"{request.method} {request.path}")

    async def _list_objects(self, request, resource, namespace):
        if resource.kind == "PodMetrics":
            items = [_build_metrics(pod) for pod in self.cluster.list_objects("Pod", namespace)]
        else:
            items = self.cluster.list_objects(resource.kind, namespace)
        items = [item for item in items if _matches_selectors(item, request.query)]
        if request.query.get("watch") != "true":
            header = {"apiVersion": resource.group_version, "kind": f"{resource.kind}List"}
            return web.json_response(
                header | {"metadata": {"resourceVersion": "1"}, "items": items}
            )
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(request)
        for item in items:
            event = {"type": self.cluster.finish_transition(item), "object": item}
            await response.write(json.dumps(event).encode() + b"\n")
        return await asyncio.Future()  # Cancelled when the client disconnects.

    async def _handle_exec(self, request, pod):
        container = _select_container(request, pod)
        websocket = web.WebSocketResponse(protocols=["v5.channel.k8s.io"], timeout=0.1)
        await websocket.prepare(request)
        has_stdin, stdin = request.query.get("stdin") == "true", b""
        if has_stdin:
            async for message in websocket:
                if message.data == bytes([_CLOSE, _STDIN]):
                    break
                stdin += message.data[1:]
        namespace, argv = pod["metadata"]["namespace"], request.query.getall("command")
        siblings = [
            other
            for other in self.cluster.list_pods(namespace, get_owner_name(pod))
            if other != pod
        ]
        call = Exec(namespace, copy.deepcopy(pod), container, argv, has_stdin, stdin, siblings)
        self.execs.append(call)
        exit_code, stdout = self.respond_to_exec(call)
        status = {"status": "Success"}
        if exit_code:
            details = {"causes": [{"reason": "ExitCode", "message": str(exit_code)}]}
            status = {"status": "Failure", "reason": "NonZeroExitCode", "details": details}
        await websocket.send_bytes(bytes([_STDOUT]) + stdout)
        await websocket.send_bytes(bytes([_STATUS]) + json.dumps(status).encode())
        await websocket.close()
        return websocket


def _write_environment(directory, port):
    """No variable is inherited but PATH, so no proxy or kubeconfig of the developer applies."""
    (directory / "bin").mkdir()
    (directory / "tmp").mkdir()
    (directory / "bin/kubectl").symlink_to(get_kubectl_path())
    context = {"cluster": "stub", "namespace": DEFAULT_NAMESPACE}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "stub", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
        "contexts": [{"name": "stub", "context": context}],
        "current-context": "stub",
    }
    (directory / "kubeconfig").write_text(json.dumps(config))
    return {
        # `kubectl exec` starts its reader before it registers its streams, and discards an instant
        # reply. No message signals that point; on one thread, the registration runs first.
        "GOMAXPROCS": "1",
        "HOME": str(directory),
        "KUBECONFIG": str(directory / "kubeconfig"),
        "PATH": os.pathsep.join([str(directory / "bin"), os.environ["PATH"]]),
        "TMPDIR": str(directory / "tmp"),
    }


@web.middleware
async def _report_api_errors(request, handler):
    try:
        return await handler(request)
    except ApiError as error:
        status = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": error.code}
        status |= {"reason": error.reason, "message": str(error)}
        return web.json_response(status, status=error.code)


def _build_handler(document):
    async def handle_request(_):
        return web.json_response(document)

    return handle_request


def _build_discovery():
    """Documents by their path."""
    groups, openapi_paths = [], {}
    documents = {
        "/api": {"kind": "APIVersions", "versions": ["v1"]},
        "/apis": {"kind": "APIGroupList", "groups": groups},
        "/openapi/v3": {"paths": openapi_paths},
    }
    for path, group_version in _GROUP_VERSIONS.items():
        group, _, version = group_version.rpartition("/")
        if group:
            entry = {"groupVersion": group_version, "version": version}
            groups.append({"name": group, "versions": [entry], "preferredVersion": entry})
        entries, operations = [], {}
        for resource in RESOURCES:
            if resource.group_version != group_version:
                continue
            entry = {"namespaced": True, "verbs": ["create", "get", "list", "patch", "watch"]}
            names = {"name": resource.plural, "singularName": resource.kind.lower()}
            entries.append(entry | names | {"kind": resource.kind})
            if resource.is_scalable:
                scale = {"group": "autoscaling", "version": "v1", "kind": "Scale"}
                entries.append(entry | scale | {"name": f"{resource.plural}/scale"})
            # With `fieldValidation`, kubectl leaves validation to the server and needs no schema.
            kind = {"group": group, "version": version, "kind": resource.kind}
            patch = {
                "x-kubernetes-group-version-kind": kind,
                "parameters": [{"name": "fieldValidation", "in": "query"}],
                "requestBody": {"content": {}},
            }
            operations[f"/{path}/namespaces/{{namespace}}/{resource.plural}/{{name}}"] = {
                "patch": patch
            }
        documents[f"/{path}"] = {"groupVersion": group_version, "resources": entries}
        documents[f"/openapi/v3/{path}"] = {"openapi": "3.0.0", "paths": operations}
        openapi_paths[path] = {"serverRelativeURL": f"/openapi/v3/{path}"}
    return documents


async def _read_body(request):
    if request.method == "GET":
        return None
    if request.content_type == "application/vnd.kubernetes.protobuf":
        return decode_secret(await request.read())
    return await request.json()


def _find_resource(route):
    group_version = f"{route.get('group', '')}/{route['version']}".lstrip("/")
    for resource in RESOURCES:
        if (resource.group_version, resource.plural) == (group_version, route["plural"]):
            return resource
    raise ApiError(404, "NotFound", f"no resource {route['plural']} in {group_version}")


def _matches_selectors(document, query):
    """Equality-based selectors only."""
    metadata = document["metadata"]
    fields = {
        "metadata.name": metadata["name"],
        "status.phase": document.get("status", {}).get("phase"),
    }
    for parameter, values in (
        ("labelSelector", metadata.get("labels", {})),
        ("fieldSelector", fields),
    ):
        for term in filter(None, query.get(parameter, "").split(",")):
            key, _, value = term.partition("=")
            is_equal = values.get(key.removesuffix("!")) == value
            if is_equal == key.endswith("!"):
                return False
    return True


def _select_container(request, pod):
    names = [container["name"] for container in pod["spec"]["containers"]]
    name = request.query.get("container", names[0])
    if name not in names:
        raise ApiError(400, "BadRequest", f"container {name} is not one of {names}")
    return name


def _build_scale(workload):
    replicas, labels = workload["spec"]["replicas"], workload["spec"]["selector"]["matchLabels"]
    selector = ",".join(f"{key}={value}" for key, value in labels.items())
    return {
        "apiVersion": "autoscaling/v1",
        "kind": "Scale",
        "metadata": {key: workload["metadata"][key] for key in ("name", "namespace")},
        "spec": {"replicas": replicas},
        "status": {"replicas": replicas, "selector": selector},
    }


def _build_metrics(pod):
    usage = {"cpu": "250m", "memory": "100Mi"}
    containers = [
        {"name": container["name"], "usage": usage} for container in pod["spec"]["containers"]
    ]
    return {
        "metadata": pod["metadata"],
        "timestamp": TIMESTAMP,
        "window": "15s",
        "containers": containers,
    }
