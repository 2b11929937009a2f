import json
import os

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from clouds.mocks import Cloud


@pytest.fixture(scope="module")
def shared_provider():
    with Cloud() as cloud:
        yield cloud


@pytest.fixture(scope="module", autouse=True)
def no_real_credentials(tmp_path_factory):
    """Neither the tests nor their proxies find this machine's credentials, or look for a metadata service."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [
            name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "CLOUDSDK_"))
        ]:
            patch.delenv(name)
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("NO_GCE_CHECK", "true")
        patch.setenv("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential")
        yield


@pytest.fixture(scope="module")
def google(shared_provider, tmp_path_factory):
    """The environment of a service account whose tokens come from the mock."""
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {
        "type": "service_account",
        "project_id": "p",
        "client_email": "proxy@example.com",
        "private_key": key.decode(),
        "token_uri": f"{shared_provider.root}/token",
    }
    file = tmp_path_factory.mktemp("google") / "account.json"
    file.write_text(json.dumps(account))
    return {"GOOGLE_APPLICATION_CREDENTIALS": str(file)}
