import pytest

from tests.lab.kubernetes_api import KubernetesApi


@pytest.fixture
def api(tmp_path_factory):
    with KubernetesApi(tmp_path_factory.mktemp("kubectl")) as server:
        yield server
