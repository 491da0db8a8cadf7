"""Builds the kubectl commands that control the workloads of a Kubernetes namespace."""

import json
import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import override

from advisor.analysis.commands.platform import ControlVerb, Platform
from advisor.analysis.engine.missing_value import MissingValueError, NotApplicableError
from advisor.models.deployment import Process, Role, Server, Service

_SCALABLE = {"deployment": "Deployment", "statefulset": "StatefulSet", "rollout": "Rollout"}
_EDITABLE = ("deployment", "statefulset", "daemonset")
# kubectl finds the pods of built-in kinds only, so not those of an Argo Rollout.
_WITH_PODS = (*_EDITABLE, "replicaset", "pod", "service")
_KEDA_PAUSE = "autoscaling.keda.sh/paused-replicas"
_DELETION_MARGIN_S = 60
_ZERO_REPLICAS = "- {op: add, path: /spec/replicas, value: 0}"
# Kustomize requires a kind and a name in a merge patch, and takes both from the target.
_PAUSE_SCALER = "{kind: any, metadata: {name: any, annotations: {" + _KEDA_PAUSE + ': "0"}}}'


class KubernetesPlatform(Platform):
    form = "kubectl"

    def build(self, *args: str, namespace: str = "") -> str:
        namespace = namespace or self.deployment.name
        return shlex.join(["kubectl", *(["-n", namespace] if namespace else []), *args])

    def get_manifest_args(self) -> list[str]:
        deployment = self.deployment
        if deployment.apply_error:
            raise MissingValueError(f"manifests to apply: {deployment.apply_error}")
        if deployment.kustomization:
            return ["-k", deployment.kustomization]
        return [arg for file in deployment.manifests for arg in ("-f", file)]

    def apply_stopped(self, before_apply: Sequence[str] = ()) -> str:
        """Applies the manifests with every n8n workload at zero replicas.

        A plain apply would restore `replicas`, and so start every process at once.
        `before_apply` runs only if the manifests render.
        """
        render = self.build("create", "--dry-run=client", "-o", "yaml", *self.get_manifest_args())
        lines = ["resources: [all.yaml]", "patches:"]
        for process in self.deployment.processes:
            kind, _, name = self._require_scalable(process).partition("/")
            lines.append(_build_patch(_SCALABLE[kind], name, _ZERO_REPLICAS))
            if process.keda_scaler:
                lines.append(_build_patch("ScaledObject", process.keda_scaler, _PAUSE_SCALER))
        commands = [
            "d=$(mktemp -d)",
            """trap 'rm -r "$d"' EXIT""",
            f'{render} > "$d/all.yaml"',
            f'{shlex.join(["printf", r"%s\n", *lines])} > "$d/kustomization.yaml"',
            *before_apply,
            f'{self.build("apply", "-k")} "$d"',
            # Otherwise the next apply would reset `replicas` where the manifests leave it out.
            f'{self.build("apply", "set-last-applied", "-f")} "$d/all.yaml" > /dev/null',
        ]
        return f"({' && '.join(commands)})"

    @override
    def control(self, verb: ControlVerb, role: Role) -> str:
        processes = self.get_processes(role)
        if verb == "restart":
            workloads = [_require_editable(process, "restart") for process in processes]
            return self.build("rollout", "restart", *workloads)
        if verb == "stop":
            return self.stop(processes)
        return " && ".join(self.scale(process, process.replicas or 1) for process in processes)

    def stop(self, processes: Sequence[Process]) -> str:
        """Waits for the pods' deletion: `scale` returns while n8n is still shutting down."""
        commands = [self.scale(process, 0) for process in processes]
        # A selector that matches another workload's pods would wait for those too.
        distinct = [process for process in processes if not process.selector_overlap]
        return " && ".join([*commands, *map(self._wait_for_deletion, distinct)])

    def scale(self, process: Process, replicas: int) -> str:
        command = self.build("scale", f"--replicas={replicas}", self._require_scalable(process))
        if not process.keda_scaler:
            return command
        # KEDA would undo a scale to zero as soon as a job waits.
        annotation = f"{_KEDA_PAUSE}-" if replicas else f"{_KEDA_PAUSE}=0"
        scaler = f"scaledobject/{process.keda_scaler}"
        return f"{self.build('annotate', '--overwrite', scaler, annotation)} && {command}"

    @override
    def scale_workers(self, total: int, *, recreate: bool = False) -> str:
        first, *others = self.get_processes("worker")
        if first.most_replicas is not None and not recreate:
            raise MissingValueError(
                f"a higher minimum in the autoscaler of {first.name} "
                f"({first.locate_key('replicas')}), for {total} in all: "
                "it would undo `kubectl scale`"
            )
        counts = [process.replicas or 1 for process in others]
        commands = [self.scale(first, max(1, total - sum(counts)))]
        if recreate:
            commands += map(self.scale, others, counts, strict=True)
        return " && ".join(commands)

    @override
    def read_logs(self, role: Role) -> str:
        commands = []
        for process in self.get_processes(role):
            workload = _require_kind(process, _WITH_PODS, "read the logs of")
            options = ["--tail=100", "--all-pods"]
            commands.append(self.build("logs", *options, workload, *_get_container(process)))
        return "; ".join(commands)

    @override
    def execute(
        self,
        service: Service,
        *args: str,
        stdin: bool = False,
        namespace: str = "",
        wait_for_pod: bool = True,
    ) -> str:
        """With `wait_for_pod`, kubectl waits a minute for a workload that has no pod."""
        workload = _require_kind(service, _WITH_PODS, "run a command in")
        if service.selector_overlap:
            raise MissingValueError(
                f"a selector for {workload} alone: it also matches the pods of "
                f"{service.selector_overlap}, so kubectl may pick one of those"
            )
        options = ["-i"] if stdin else []
        if not wait_for_pod:
            options.append("--pod-running-timeout=1s")
        target = [workload, *_get_container(service)]
        return self.build("exec", *options, *target, "--", *args, namespace=namespace)

    def set_env(self, processes: Sequence[Process], setting: str) -> str:
        targets = ([_require_editable(process), *_get_container(process)] for process in processes)
        return " && ".join(self.build("set", "env", *target, setting) for target in targets)

    def patch_container(self, process: Process, fields: Mapping[str, object]) -> str:
        pod = {"spec": {"containers": [{"name": process.pod_container, **fields}]}}
        patch = json.dumps({"spec": {"template": pod}}, separators=(",", ":"))
        return self.build("patch", _require_editable(process), "-p", patch)

    @override
    def start_server(self, server: Server) -> str:
        raise NotApplicableError("Kubernetes restarts a pod by itself")

    def _wait_for_deletion(self, process: Process) -> str:
        # From the cluster, since Kustomize may add labels to the selector.
        output = "jsonpath={.status.selector}"
        selector = self.build("get", get_workload(process), "--subresource=scale", "-o", output)
        timeout_s = int(process.stop_grace_s or 0) + _DELETION_MARGIN_S
        # An evicted pod outlives a scale to zero.
        options = ["--field-selector=status.phase!=Failed", f"--timeout={timeout_s}s"]
        wait = self.build("wait", "--for=delete", "pod", *options, "-l")
        return f'(s=$({selector}) && {wait} "$s")'

    def _require_scalable(self, process: Process) -> str:
        workload = _require_kind(process, _SCALABLE, "scale")
        for other in self.deployment.processes:
            if other.workload == workload and other.role != process.role:
                raise MissingValueError(
                    f"a workload for the {process.role} alone: {workload} also runs a {other.role}"
                )
        return workload


def get_workload(service: Service) -> str:
    if not service.workload:
        raise MissingValueError(
            f"the name of {service.name} in the cluster: give `helm template` the release's name"
        )
    return service.workload


def _get_container(service: Service) -> list[str]:
    return ["-c", service.pod_container] if service.pod_container else []


def _require_editable(process: Process, action: str = "edit") -> str:
    """The workload, if a change to its pod template replaces its pods."""
    return _require_kind(process, _EDITABLE, action)


def _build_patch(kind: str, name: str, patch: str) -> str:
    """An entry of a kustomization's `patches`."""
    return f"- {{target: {{kind: {kind}, name: {name}}}, patch: {json.dumps(patch)}}}"


def _require_kind(service: Service, kinds: Collection[str], action: str) -> str:
    workload = get_workload(service)
    if workload.partition("/")[0] not in kinds:
        raise MissingValueError(f"a workload that kubectl can {action}: {workload} is none")
    return workload
