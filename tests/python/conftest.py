"""Real servers on loopback, and the files that several tests read."""

import base64
import contextlib
import os
import subprocess
import sys
import uuid

import boto3
import pytest
from azure.storage.blob import BlobServiceClient
from support import SHAPES, Bucket, free_port, nybble, wait_for_port


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch, tmp_path):
    """No test may find the tester's own keys, nor fall back on a cloud's metadata address."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws-config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "aws-credentials"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.chdir(tmp_path)


@contextlib.contextmanager
def server(words, port, folder, variables=()):
    with (
        open(folder / "log", "wb") as log,
        subprocess.Popen(words, cwd=folder, env=os.environ | dict(variables), stdout=log, stderr=log) as process,
    ):
        try:
            wait_for_port(port, process, folder / "log")
            yield
        finally:
            process.kill()


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    """The variables that reach it."""
    port, folder, secret = free_port(), tmp_path_factory.mktemp("minio"), uuid.uuid4().hex
    settings = {"MINIO_ROOT_USER": "tester", "MINIO_ROOT_PASSWORD": secret, "MINIO_UPDATE": "off"}
    settings |= {"MINIO_BROWSER": "off", "HOME": str(folder)}
    with server(["minio", "server", "data", "--quiet", "--address", f"127.0.0.1:{port}"], port, folder, settings):
        yield {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": "tester",
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_REGION": "us-east-1",
        }


@pytest.fixture
def s3(minio, monkeypatch):
    for name, value in minio.items():
        monkeypatch.setenv(name, value)
    client, name = boto3.Session().client("s3", endpoint_url=minio["AWS_ENDPOINT_URL"]), uuid.uuid4().hex
    client.create_bucket(Bucket=name)
    pages = client.get_paginator("list_objects_v2").paginate
    return Bucket(
        f"s3://{name}",
        put=lambda key, content: client.put_object(Bucket=name, Key=key, Body=content),
        get=lambda key: client.get_object(Bucket=name, Key=key)["Body"].read(),
        names=lambda: [item["Key"] for page in pages(Bucket=name) for item in page.get("Contents", [])],
        client=client,
    )


@pytest.fixture(scope="session")
def azurite(tmp_path_factory):
    """Its connection string."""
    port, key = free_port(), base64.b64encode(uuid.uuid4().bytes).decode()
    words = ["azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", str(port), "--silent", "--disableTelemetry"]
    with server(
        [*words, "--skipApiVersionCheck"],
        port,
        tmp_path_factory.mktemp("azurite"),
        {"AZURITE_ACCOUNTS": f"tester:{key}"},
    ):
        yield f"DefaultEndpointsProtocol=http;AccountName=tester;AccountKey={key};BlobEndpoint=http://127.0.0.1:{port}/tester"


@pytest.fixture
def azure(azurite, monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", azurite)
    container = BlobServiceClient.from_connection_string(azurite).create_container(uuid.uuid4().hex)
    return Bucket(
        f"az://{container.container_name}",
        put=lambda key, content: container.upload_blob(key, content, overwrite=True),
        get=lambda key: container.download_blob(key).readall(),
        names=lambda: list(container.list_blob_names()),
        client=container,
    )


@pytest.fixture(params=["s3", "azure"])
def bucket(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def sales(tmp_path_factory):
    """60,000 records of sales.cpy: 12 MB, which is several of an object's ranges."""
    path = tmp_path_factory.mktemp("sales") / "SALES"
    nybble("generate", "--copybook", SHAPES / "sales.cpy", "--rows", "60000", "-o", path)
    return path


@pytest.fixture(scope="session")
def spark(tmp_path_factory, minio):
    """A driver and two executors, each in a process of its own."""
    from nybble.spark import register
    from pyspark.sql import SparkSession

    folder = tmp_path_factory.mktemp("spark")
    with pytest.MonkeyPatch.context() as patch:
        settings = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_SCALA_VERSION": "2.13", "PYSPARK_PYTHON": sys.executable}
        for name, value in (settings | minio).items():
            patch.setenv(name, value)
        patch.chdir(folder)
        builder = SparkSession.builder.master("local-cluster[2,1,1024]")
        builder.config("spark.ui.enabled", "false").config("spark.ui.showConsoleProgress", "false")
        session = builder.config("spark.sql.shuffle.partitions", "2").getOrCreate()
    register(session)
    yield session
    session.stop()
