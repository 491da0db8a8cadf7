"""Workflows that show whether a Compose stack keeps its binary files, Code nodes and responses."""

import uuid

from tests.lab.workflows import LARGE_BODY, build_chain, make_code_node, make_node, make_webhook


def build_waiting_workflow():
    """GET /webhook/store?text=… stores the text as a binary file, and answers with `resumeUrl`.

    A GET of that URL resumes the execution, which reads the file and answers with `text`.
    """
    store = make_node(
        "Store", "convertToFile", 1.1, operation="toText", sourceProperty="query.text"
    )
    respond = make_node(
        "Respond",
        "respondToWebhook",
        1.1,
        respondWith="json",
        responseBody="={{ {resumeUrl: $execution.resumeUrl} }}",
        options={},
    )
    wait = make_node("Wait", "wait", 1.1, resume="webhook", responseMode="lastNode", options={})
    wait["webhookId"] = str(uuid.uuid5(uuid.NAMESPACE_URL, "wait"))
    restore = make_code_node("Restore", "return [{json: {}, binary: $('Store').first().binary}];")
    read = make_node(
        "Read", "extractFromFile", 1, operation="text", destinationKey="text", options={}
    )
    nodes = (make_webhook("store", "responseNode"), store, respond, wait, restore, read)
    return build_chain("dockerStore", "Store a file and wait", *nodes)


def build_code_workflow():
    """GET /webhook/code answers with the `hostname` of the container that ran its Code node.

    It needs NODE_FUNCTION_ALLOW_BUILTIN=os.
    """
    hostname = make_code_node("Hostname", "return [{json: {hostname: require('os').hostname()}}];")
    return build_chain(
        "dockerCode", "Report the runner", make_webhook("code", "lastNode"), hostname
    )


def build_large_response_workflow():
    """GET /webhook/large?bytes=N answers with N bytes."""
    return build_chain(
        "dockerLarge", "Large response", make_webhook("large", "responseNode"), LARGE_BODY
    )
