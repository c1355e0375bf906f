"""Object stores, through the binary and the wheel: MinIO for S3, and Azurite for Azure."""

import gzip
import io
import json
import random
import subprocess

import nybble as wheel
import pyarrow.parquet
import pytest
from proxy import AFTER, BEFORE, BUSY, MIDWAY, Proxy
from support import BINARY, ITEM, SHAPES, decoded, item, items, nybble, save

SALES = SHAPES / "sales.cpy"


@pytest.fixture
def proxy(s3, minio, monkeypatch):
    with Proxy(minio["AWS_ENDPOINT_URL"]) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        yield proxy
        proxy.shutdown()


def pipeline(files, keys=""):
    save("item.cpy", ITEM)
    source = f'[[source]]\ntable = "stage.item"\nfiles = "{files}"\ncopybook = "item.cpy"\n{keys}\n'
    return save(
        "night.toml",
        f'warehouse = "warehouse"\n{source}[[publish]]\nfrom = "stage.item"\nto = "item"\nmode = "append"\n',
    )


def totals():
    sql = "SELECT count(*) AS n, count(DISTINCT id) AS ids, sum(amount) AS amount FROM item"
    return nybble("query", "--warehouse", "warehouse", sql).stdout.decode().split()[1]


def test_files_copybooks_and_output_may_be_objects(bucket, sales):
    records, expected = sales.read_bytes(), decoded(sales, "-c", SALES)
    bucket.put("in box/SALES é.9", records[:2_000])
    bucket.put("in box/SALES é.10", gzip.compress(records[2_000:4_000]))
    bucket.put("in box/SALES é.11", records[4_000:])
    bucket.put("in box/SALES é.12", b"")
    bucket.put("in box/SALES é.13.part", b"half")
    bucket.put("copy/main.cpy", b"       COPY SALES.\n")
    bucket.put("copy/sales.CPY", SALES.read_bytes())
    files, copybook = f"{bucket.url}/in box/SALES é.*", f"{bucket.url}/copy/main.cpy"

    nybble("decode", files, "-c", copybook, "-o", f"{bucket.url}/out/sales.parquet")
    assert pyarrow.parquet.read_table(io.BytesIO(bucket.get("out/sales.parquet"))) == expected
    assert wheel.read(files, copybook).to_arrow() == expected
    count = nybble("query", f"SELECT count(*) AS n FROM read_mainframe('{files}', '{copybook}')")
    assert count.stdout.split() == [b"n", b"60000"]
    assert wheel.inspect(f"{bucket.url}/in box/SALES é.9", copybook)["records"] == 10

    wheel.write(expected[:10], f"{bucket.url}/out/SALES", copybook)
    assert bucket.get("out/SALES") == records[:2_000]


def test_a_large_output_goes_up_in_parts(bucket):
    words = ["generate", "-c", save("long.cpy", "01 R. 05 ID PIC 9(9). 05 FILLER PIC X(9991)."), "--rows", "3500", "-o"]
    nybble(*words, f"{bucket.url}/LONG")
    assert bucket.get("LONG") == nybble(*words, "-").stdout


def test_a_failed_command_leaves_no_object(bucket):
    bucket.put("ITEMS", items(1, 3) + b"x" * 16)
    words = ["decode", f"{bucket.url}/ITEMS", "-c", save("item.cpy", ITEM), "-o"]
    assert f"{bucket.url}/ITEMS: record 4" in nybble(*words, f"{bucket.url}/out.csv", code=1).stderr.decode()
    assert b"would replace the input" in nybble(*words, f"{bucket.url}/ITEMS", code=2).stderr
    assert bucket.names() == ["ITEMS"]


def test_a_night_waits_for_markers_archives_and_reloads(bucket):
    keys = f'archive = "{bucket.url}/archive"\nready = {{ marker = ".ok" }}\non_resend = "new"\nsequence = "none"'
    night = pipeline(f"{bucket.url}/inbox/ITEM.*", keys)
    bucket.put("inbox/ITEM.A", items(1, 10))
    bucket.put("inbox/ITEM.A.ok", b"")
    bucket.put("inbox/ITEM.B", items(11, 20))
    nybble("run", night)
    assert (totals(), bucket.names()) == ("10,10,12.50", ["archive/ITEM.A", "inbox/ITEM.B"])

    bucket.put("inbox/ITEM.A", items(21, 30))
    bucket.put("inbox/ITEM.A.ok", b"")
    bucket.put("inbox/ITEM.B.ok", b"")
    nybble("run", night)
    first, second, other = bucket.names()
    assert (totals(), first, other) == ("30,30,37.50", "archive/ITEM.A", "archive/ITEM.B")
    assert (bucket.get(first), bucket.get(second)) == (items(1, 10), items(21, 30))

    nybble("run", night, "--rebuild", "item")
    assert totals() == "30,30,37.50"


@pytest.mark.parametrize("is_inbox_in_store", [True, False])
def test_an_archive_may_be_elsewhere_than_its_inbox(s3, is_inbox_in_store):
    inbox, archive = (f"{s3.url}/inbox", "archive") if is_inbox_in_store else ("inbox", f"{s3.url}/archive")
    s3.put("inbox/ITEM.1", items(1, 5)) if is_inbox_in_store else save("inbox/ITEM.1", items(1, 5))
    night = pipeline(f"{inbox}/ITEM.*", f'archive = "{archive}"\nready = "atomic"')
    nybble("run", night)
    on_disk = {str(path.relative_to(night.parent)): path.read_bytes() for path in night.parent.glob("*/ITEM.*")}
    assert on_disk | {key: s3.get(key) for key in s3.names()} == {"archive/ITEM.1": items(1, 5)}


def test_the_ledger_knows_an_object_without_downloading_it(s3, proxy):
    for number in range(1, 21):
        s3.put(f"inbox/ITEM.{number}", item(number))
    night = pipeline(f"{s3.url}/inbox/ITEM.*")
    nybble("run", night)
    s3.put("inbox/ITEM.21", item(21))
    proxy.requests.clear()
    nybble("run", night)
    assert [(method, path.split("/")[-1]) for method, path in proxy.requests if "?" not in path] == [("GET", "ITEM.21")]
    assert totals() == "21,21,26.25"


def test_a_night_of_many_objects_loads_once_through_kills_cuts_and_a_replacement(s3, proxy):
    count, large = 1_100, items(100_001, 400_000)
    objects = {f"ITEM.{number:04}": items(10 * number - 9, 10 * number) for number in range(1, count + 1)}
    objects[f"ITEM.{count + 1}"] = large.replace(bytes.fromhex("0000125C"), bytes.fromhex("0000999C"))
    for name, content in objects.items():
        s3.put(f"inbox/{name}", content)
    night, chance = pipeline(f"{s3.url}/inbox/ITEM.*", f'archive = "{s3.url}/archive"'), random.Random(1)

    def attempt(is_cue, at_cue):
        """Runs the night with one request in 25 failing, and calls `at_cue` at the first request that is its cue."""
        cues = [at_cue]

        def on_request(method, path, headers):
            if cues and is_cue(method, path, headers):
                cues.pop()(run)
            elif chance.random() < 0.04:
                return chance.choice([BEFORE, MIDWAY, AFTER, BUSY])

        with proxy.lock:
            proxy.on_request, run = on_request, subprocess.Popen([BINARY, "run", night], stderr=subprocess.PIPE)
        errors = run.communicate()[1].decode()
        assert not cues, errors
        return run.returncode, errors

    def kill_at(method, part):
        assert attempt(lambda *request: request[0] == method and part in request[1], subprocess.Popen.kill)[0] == -9

    kill_at("GET", "continuation-token")
    kill_at("GET", "inbox/ITEM.0500")

    def is_second_range(_, path, headers):
        return path.endswith(f"ITEM.{count + 1}") and not headers["Range"].startswith("bytes=0-")

    code, errors = attempt(is_second_range, lambda _: s3.put(f"inbox/ITEM.{count + 1}", large))
    assert code == 1 and "changed while it was read: it was replaced" in errors, errors
    assert b"no table" in nybble("query", "--warehouse", "warehouse", "SELECT * FROM item", code=2).stderr

    kill_at("PUT", "archive/ITEM.0300")
    kill_at("DELETE", "inbox/ITEM.0700")
    code, errors = attempt(lambda *_: True, lambda _: None)
    assert code == 0, errors
    assert totals() == "311000,311000,388750.00"
    assert s3.names() == [f"archive/{name}" for name in objects]
    objects[f"ITEM.{count + 1}"] = large
    assert all(s3.get(f"archive/{name}") == content for name, content in objects.items())


def test_an_object_that_is_replaced_or_removed_is_not_read(bucket):
    bucket.put("ITEMS", items(1, 5))
    reader = wheel.read(f"{bucket.url}/ITEMS", save("item.cpy", ITEM))
    bucket.put("ITEMS", items(6, 10))
    with pytest.raises(wheel.FileError, match="it was replaced"):
        reader.to_arrow()


def test_the_aws_files_give_keys_region_and_endpoint(s3, minio, monkeypatch):
    s3.put("ITEMS", items(1, 5))
    save("aws-config", f"[profile night]\nregion = us-east-1\nendpoint_url = {minio['AWS_ENDPOINT_URL']}\n")
    keys = f"aws_access_key_id = tester\naws_secret_access_key = {minio['AWS_SECRET_ACCESS_KEY']}\n"
    save("aws-credentials", f"[night]\n{keys}[role]\n{keys}role_arn = arn:aws:iam::1:role/x\n")
    for name in minio:
        monkeypatch.delenv(name)
    # So that a mistake here could reach nothing else.
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", minio["AWS_ENDPOINT_URL"])
    words = [f"{s3.url}/ITEMS", "-c", save("item.cpy", ITEM)]
    monkeypatch.setenv("AWS_PROFILE", "night")
    assert decoded(*words).num_rows == 5
    monkeypatch.setenv("AWS_PROFILE", "role")
    assert b"export-credentials" in nybble("decode", *words, code=1).stderr


def test_googles_protocol_reads_from_a_stand_in(s3, minio, monkeypatch):
    """Google's XML API lists and reads as S3's does, so a public bucket of MinIO can stand in for that much."""
    name = s3.url.removeprefix("s3://")
    statement = {"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"]}
    statement["Resource"] = [f"arn:aws:s3:::{name}", f"arn:aws:s3:::{name}/*"]
    s3.client.put_bucket_policy(Bucket=name, Policy=json.dumps({"Version": "2012-10-17", "Statement": [statement]}))
    s3.put("inbox/ITEMS.1", items(1, 5))
    account = {"private_key": "", "private_key_id": "", "client_email": "", "disable_oauth": True}
    monkeypatch.setenv("GOOGLE_SERVICE_ACCOUNT_KEY", json.dumps(account))
    monkeypatch.setenv("GOOGLE_BASE_URL", minio["AWS_ENDPOINT_URL"])
    monkeypatch.setenv("GOOGLE_SKIP_SIGNATURE", "true")
    assert decoded(f"gs://{name}/inbox/*", "-c", save("item.cpy", ITEM)).num_rows == 5


def test_refusals_say_why_and_show_no_secret(s3, azure, monkeypatch):
    def refusal(url, code=1):
        errors = nybble("decode", url, "-c", save("item.cpy", ITEM), code=code).stderr.decode()
        assert "hunter" not in errors
        return errors

    assert "no such object" in refusal(f"{s3.url}/ABSENT")
    assert "no file matches" in refusal(f"{s3.url}/ABSENT.*")
    assert "no such bucket" in refusal("s3://absent/*")
    assert "no such bucket" in nybble("run", pipeline("s3://absent/*"), code=1).stderr.decode()
    assert "needs a folder on a disk" in nybble("run", pipeline("*", f'rejects = "{s3.url}/x"'), code=2).stderr.decode()
    assert "cannot reach hdfs://" in refusal("hdfs://host/x", 2)
    assert "holds a key" in refusal("s3://tester:hunter2@bucket/x", 2)
    assert "holds a key" in refusal(f"{azure.url}/x?sv=1&sig=hunter2", 2)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "hunter3")
    assert "check the keys" in refusal(f"{s3.url}/ITEMS")
    assert "the store refuses" in refusal(f"{s3.url}/*")
    endpoint = azure.client.url.rsplit("/", 1)[0]
    sas = f"AccountName=tester;BlobEndpoint={endpoint};SharedAccessSignature=sv=2021-06-08&sig=hunter4"
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", sas)
    assert "cannot read" in refusal(f"{azure.url}/ITEMS")
    assert "cannot list" in refusal(f"{azure.url}/*")
