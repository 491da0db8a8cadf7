"""The objects behind the stub API server, and a controller that turns workloads into pods.

Whatever takes time in a cluster ends when a client watches it: until then a deleted pod is
terminating and a rollout is incomplete. A command that does not wait therefore sees the old state.
"""

import copy
from dataclasses import dataclass

TIMESTAMP = "2027-01-01T00:00:00Z"
_MERGE_KEYS = {
    "containers": "name",
    "env": "name",
    "initContainers": "name",
    "volumeMounts": "mountPath",
    "volumes": "name",
}


@dataclass(frozen=True)
class Resource:
    group_version: str
    kind: str
    plural: str
    is_scalable: bool = False


RESOURCES = (
    Resource("v1", "ConfigMap", "configmaps"),
    Resource("v1", "Event", "events"),
    Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
    Resource("v1", "Pod", "pods"),
    Resource("v1", "Secret", "secrets"),
    Resource("v1", "Service", "services"),
    Resource("apps/v1", "DaemonSet", "daemonsets"),
    Resource("apps/v1", "Deployment", "deployments", is_scalable=True),
    Resource("apps/v1", "StatefulSet", "statefulsets", is_scalable=True),
    Resource("keda.sh/v1alpha1", "ScaledObject", "scaledobjects"),
    Resource("metrics.k8s.io/v1beta1", "PodMetrics", "pods"),
)


class ApiError(Exception):
    def __init__(self, code, reason, message):
        super().__init__(message)
        self.code, self.reason = code, reason


class Cluster:
    def __init__(self):
        self.objects = {}
        """By kind, namespace and name."""
        self.started_pods = []
        """Every pod that has ever run, in order."""
        self._serial = 0

    def get_object(self, kind, namespace, name):
        if (kind, namespace, name) not in self.objects:
            raise ApiError(404, "NotFound", f'{kind} "{name}" not found in "{namespace}"')
        return self.objects[kind, namespace, name]

    def list_objects(self, kind, namespace):
        return [document for key, document in self.objects.items() if key[:2] == (kind, namespace)]

    def list_pods(self, namespace, workload_name):
        pods = self.list_objects("Pod", namespace)
        return [pod for pod in pods if get_owner_name(pod) == workload_name]

    def create_object(self, namespace, document):
        document = copy.deepcopy(document)
        kind, name = document["kind"], document["metadata"]["name"]
        if (kind, namespace, name) in self.objects:
            raise ApiError(409, "AlreadyExists", f'{kind} "{name}" already exists')
        uid = self._allocate_serial()
        document["metadata"] |= {"namespace": namespace, "uid": uid, "creationTimestamp": TIMESTAMP}
        if kind == "Pod":
            conditions = [{"type": "Ready", "status": "True"}]
            document["status"] = {"phase": "Running", "conditions": conditions}
            self.started_pods.append(document)
        return self._store_object(document)

    def patch_object(self, kind, namespace, name, patch, is_strategic):
        current = copy.deepcopy(self.get_object(kind, namespace, name))
        return self._store_object(merge_patch(current, patch, _MERGE_KEYS if is_strategic else {}))

    def finish_transition(self, document):
        """The type of the watch event that ends the object's termination or rollout."""
        metadata = document["metadata"]
        metadata["resourceVersion"] = self._allocate_serial()
        if "deletionTimestamp" in metadata:
            del self.objects[document["kind"], metadata["namespace"], metadata["name"]]
            return "DELETED"
        if "replicas" in document.get("spec", {}):
            fields = ("replicas", "readyReplicas", "updatedReplicas", "availableReplicas")
            document["status"] = dict.fromkeys(fields, document["spec"]["replicas"])
            document["status"]["observedGeneration"] = metadata["generation"]
        return "MODIFIED"

    def _allocate_serial(self):
        self._serial += 1
        return str(self._serial)

    def _store_object(self, document):
        kind, metadata = document["kind"], document["metadata"]
        metadata["resourceVersion"] = self._allocate_serial()
        metadata["generation"] = metadata.get("generation", 0) + 1
        if kind in ("Deployment", "StatefulSet"):
            document["spec"].setdefault("replicas", 1)
        if kind == "StatefulSet":
            document["spec"].setdefault("updateStrategy", {"type": "RollingUpdate"})
        if "template" in document.get("spec", {}):
            _validate_env(document["spec"]["template"])
            self._reconcile_pods(document)
        self.objects[kind, metadata["namespace"], metadata["name"]] = document
        return document

    def _reconcile_pods(self, workload):
        namespace, name = workload["metadata"]["namespace"], workload["metadata"]["name"]
        template, missing_count = workload["spec"]["template"], workload["spec"].get("replicas", 1)
        annotations = template["metadata"].get("annotations")
        for pod in self.list_pods(namespace, name):
            metadata = pod["metadata"]
            is_current = (pod["spec"], metadata.get("annotations")) == (
                template["spec"],
                annotations,
            )
            if is_current and missing_count and "deletionTimestamp" not in metadata:
                missing_count -= 1
            else:
                metadata["deletionTimestamp"] = TIMESTAMP
                pod["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
        for _ in range(missing_count):
            metadata = template["metadata"] | {
                "name": f"{name}-{self._allocate_serial()}",
                "ownerReferences": [{"kind": workload["kind"], "name": name}],
            }
            pod = {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": metadata,
                "spec": template["spec"],
            }
            self.create_object(namespace, pod)


def get_owner_name(pod):
    owners = pod["metadata"].get("ownerReferences", [pod["metadata"]])
    return owners[0]["name"]


def merge_patch(current, patch, merge_keys):
    """A JSON merge patch; with `merge_keys`, a strategic one for the lists that they name."""
    if not isinstance(patch, dict):
        return patch
    result = dict(current) if isinstance(current, dict) else {}
    for key, value in patch.items():
        if key.startswith("$"):
            continue
        if value is None:
            result.pop(key, None)
        elif key in merge_keys and isinstance(value, list):
            items = {item[merge_keys[key]]: item for item in result.get(key, [])}
            for item in value:
                item_key = item[merge_keys[key]]
                if item.get("$patch") == "delete":
                    items.pop(item_key, None)
                else:
                    items[item_key] = merge_patch(items.get(item_key), item, merge_keys)
            result[key] = list(items.values())
        else:
            result[key] = merge_patch(result.get(key), value, merge_keys)
    for key, merge_key in merge_keys.items():
        if order := [item[merge_key] for item in patch.get(f"$setElementOrder/{key}", [])]:
            items = {item[merge_key]: item for item in result.get(key, [])}
            ordered = [items.pop(name) for name in order if name in items]
            result[key] = [*ordered, *items.values()]
    return result


def _validate_env(template):
    for container in template["spec"]["containers"]:
        for variable in container.get("env", []):
            if variable.get("value") and "valueFrom" in variable:
                raise ApiError(422, "Invalid", f"{variable['name']} has both value and valueFrom")
