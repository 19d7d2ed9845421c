"""Checks Temporal. No workflow is started, and no task is taken."""

from collections.abc import AsyncIterator
from datetime import timedelta

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from kt_adapters import Finding
from kt_engine.runtime.cluster.settings import ClusterSettings

_PATIENCE = timedelta(seconds=5)  # as long as a node waits
_REACH = "Start the server, or check `temporal`, `temporal_tls` and `temporal_api_key` in `cluster`"


async def findings(cluster: ClusterSettings) -> AsyncIterator[Finding]:
    address, namespace, key = cluster.temporal, cluster.namespace, cluster.temporal_api_key
    question = DescribeTaskQueueRequest(
        namespace=namespace,
        task_queue=TaskQueue(name=cluster.task_queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
    )
    try:
        client = await Client.connect(
            address,
            namespace=namespace,
            api_key=key.get_secret_value() if key else None,
            tls=cluster.temporal_tls or bool(key),
        )
        queue = await client.workflow_service.describe_task_queue(question, timeout=_PATIENCE)
    except RPCError as error:
        yield Finding("fault", f"{address} cannot be used: {error}", _fix_for(error, namespace))
    except RuntimeError as error:
        yield Finding("fault", f"cannot connect to {address}: {error}", _REACH)
    else:
        yield Finding("ok", f"{address} answers, and has the namespace `{namespace}`")
        yield _pollers(cluster.task_queue, sorted({poller.identity for poller in queue.pollers}))


def _fix_for(error: RPCError, namespace: str) -> str:
    fix = f"Check `cluster.namespace`, or run `temporal operator namespace create -n {namespace}`"
    return fix if error.status is RPCStatusCode.NOT_FOUND else _REACH


def _pollers(queue: str, processes: list[str]) -> Finding:
    """Temporal remembers a process for some minutes after it has gone."""
    if processes:
        return Finding("ok", f"turns of `{queue}` were lately asked for by {', '.join(processes)}")
    fix = "Start `kt-gateway serve`. If it runs, give every node the same `cluster.task_queue`"
    return Finding("warning", f"no process has lately asked for the turns of `{queue}`", fix)
