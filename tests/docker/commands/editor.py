"""What an operator does in n8n's editor."""

import httpx

from tests.lab.n8n import OWNER
from tests.lab.process import wait_until


class Editor:
    """Creates the owner account. It is valid until main's container gets another address."""

    def __init__(self, url):
        self._url, self._headers = url, {}
        owner = {**OWNER, "firstName": "Lab", "lastName": "Owner"}
        response = self._request("POST", "owner/setup", owner)
        self._headers = {"Cookie": f"n8n-auth={response.cookies['n8n-auth']}"}

    def create_workflow(self, workflow):
        self._request("POST", "workflows", {**workflow, "active": False})

    def publish_workflow(self, workflow_id):
        version_id = self._request("GET", f"workflows/{workflow_id}").json()["data"]["versionId"]
        self._request("POST", f"workflows/{workflow_id}/activate", {"versionId": version_id})

    def _request(self, method, path, body=None):
        url = f"{self._url}/rest/{path}"
        options = {"json": body, "headers": self._headers, "trust_env": False, "timeout": 60}
        response = httpx.request(method, url, **options)
        assert response.is_success, response.text
        return response


def call_webhook(url, /, **query):
    """n8n registers a webhook shortly after it publishes the workflow."""

    def get_response():
        response = httpx.get(url, params=query, trust_env=False, timeout=60)
        return response.status_code != 404 and response

    return wait_until(get_response, f"the webhook {url}", interval=0.2).raise_for_status()
