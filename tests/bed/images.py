"""Stand-in container images, pushed to a registry on loopback that speaks plain HTTP and asks for no login."""

import gzip
import hashlib
import http.client
import io
import json
import tarfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any
from urllib.parse import urlsplit

type Descriptor = dict[str, Any]

OCI = {
    "index": "application/vnd.oci.image.index.v1+json",
    "manifest": "application/vnd.oci.image.manifest.v1+json",
    "config": "application/vnd.oci.image.config.v1+json",
    "layer": "application/vnd.oci.image.layer.v1.tar+gzip",
}
DOCKER = {
    "index": "application/vnd.docker.distribution.manifest.list.v2+json",
    "manifest": "application/vnd.docker.distribution.manifest.v2+json",
    "config": "application/vnd.docker.container.image.v1+json",
    "layer": "application/vnd.docker.image.rootfs.diff.tar.gzip",
}


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def layer(content: bytes) -> bytes:
    """A layer with one file. It is not compressed, so its size is about that of `content`."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        entry = tarfile.TarInfo(hashlib.sha256(content).hexdigest())
        entry.size = len(content)
        archive.addfile(entry, io.BytesIO(content))
    return gzip.compress(packed.getvalue(), compresslevel=0, mtime=0)


class Repository:
    """Pushes the parts of an image. Each method returns the descriptor that names its part in another."""

    def __init__(self, registry_host: str, name: str, types: Mapping[str, str] = OCI):
        self._host, self._name, self._types = registry_host, name, types

    def blob(self, content: bytes, media_type: str) -> Descriptor:
        return self.upload(content, {"mediaType": media_type, "digest": digest_of(content), "size": len(content)})

    def upload(self, body: Any, descriptor: Descriptor) -> Descriptor:
        """`body` is bytes, or an iterable of them."""
        upload = urlsplit(self._send("POST", f"/v2/{self._name}/blobs/uploads/")["Location"])
        query = "&".join(filter(None, [upload.query, f"digest={descriptor['digest']}"]))
        self._send("PUT", f"{upload.path}?{query}", body, {"Content-Length": str(descriptor["size"])})
        return descriptor

    def manifest(self, kind: str, tag: str | None = None, **fields: Any) -> Descriptor:
        # The indentation would not survive a copier that parses and writes it again.
        content = json.dumps({"schemaVersion": 2, "mediaType": self._types[kind], **fields}, indent=3).encode()
        path = f"/v2/{self._name}/manifests/{tag or digest_of(content)}"
        self._send("PUT", path, content, {"Content-Type": self._types[kind]})
        return {"mediaType": self._types[kind], "digest": digest_of(content), "size": len(content)}

    def image(self, platform: str, contents: Sequence[bytes], tag: str | None = None) -> Descriptor:
        described = dict(zip(("os", "architecture", "variant"), platform.split("/"), strict=False))
        layers = [layer(content) for content in contents]
        rootfs = {"type": "layers", "diff_ids": [digest_of(gzip.decompress(packed)) for packed in layers]}
        config = self.blob(json.dumps({**described, "rootfs": rootfs}).encode(), self._types["config"])
        pushed = [self.blob(packed, self._types["layer"]) for packed in layers]
        return {**self.manifest("manifest", tag, config=config, layers=pushed), "platform": described}

    def _send(self, method: str, path: str, body: Any = b"", headers: Mapping[str, str] | None = None) -> Any:
        with closing(http.client.HTTPConnection(self._host)) as connection:
            connection.request(method, path, body, {"Content-Type": "application/octet-stream", **(headers or {})})
            response = connection.getresponse()
            assert response.status < 300, f"{method} {path}: {response.status} {response.read()!r}"
            return response.headers


def push(
    registry_host: str,
    repository: str,
    tag: str | None,
    platforms: Sequence[str] = ("linux/amd64",),
    *,
    content: str | None = None,
    shared: Sequence[bytes] = (),
    types: Mapping[str, str] = OCI,
) -> str:
    """Pushes an image, or an index for several platforms, and returns its digest.

    Each platform has the `shared` layers, and one of its own made from `content`, by default the image's name.
    """
    target = Repository(registry_host, repository, types)
    own = {platform: f"{content or f'{repository}:{tag}'} for {platform}".encode() for platform in platforms}
    if len(platforms) == 1:
        return target.image(platforms[0], [*shared, own[platforms[0]]], tag)["digest"]
    children = [target.image(platform, [*shared, own[platform]]) for platform in platforms]
    return target.manifest("index", tag, manifests=children)["digest"]
