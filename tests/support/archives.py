"""Read image archives, and write ones that hold only what a variant adds to its base."""

import copy
import hashlib
import io
import json
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MEDIA_TYPE = "application/vnd.oci.image"


@dataclass(frozen=True)
class Image:
    config: dict[str, Any]
    layers: list[dict[str, Any]]

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(self.config).encode()).hexdigest()[:16]


def _descriptor(kind: str, content: bytes) -> dict[str, Any]:
    digest = hashlib.sha256(content).hexdigest()
    return {"mediaType": f"{MEDIA_TYPE}.{kind}", "digest": f"sha256:{digest}", "size": len(content)}


def _tar(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name.lstrip("/"))
            member.size = len(content)
            member.mode = 0o755 if content.startswith((b"#!", b"\x7fELF")) else 0o644
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def read(path: Path) -> Image:
    """Describe an archive from scripts/build-images, whose layers are not compressed."""
    with tarfile.open(path) as archive:
        manifest = json.load(archive.extractfile("manifest.json"))[0]
        config = json.load(archive.extractfile(manifest["Config"]))
        layers = [
            {
                "mediaType": f"{MEDIA_TYPE}.layer.v1.tar",
                "digest": digest,
                "size": archive.getmember(name).size,
            }
            for name, digest in zip(manifest["Layers"], config["rootfs"]["diff_ids"], strict=True)
        ]
    return Image(config, layers)


def vary(
    base: Image,
    *,
    entrypoint: Sequence[str] | None,
    cmd: Sequence[str] | None,
    env: Mapping[str, str],
    user: str | None,
    workdir: str | None,
    files: Mapping[str, str | bytes],
) -> tuple[Image, bytes | None]:
    """The variant, and its new layer if it has one."""
    config = copy.deepcopy(base.config)
    config.pop("history", None)
    settings = config["config"]
    if entrypoint is not None:
        # As in a Containerfile, a new ENTRYPOINT drops the base's CMD.
        settings.update(Entrypoint=list(entrypoint), Cmd=None)
    given = {"Cmd": cmd and list(cmd), "User": user, "WorkingDir": workdir}
    settings.update({key: value for key, value in given.items() if value is not None})
    variables = dict(entry.split("=", 1) for entry in settings.get("Env") or []) | dict(env)
    settings["Env"] = [f"{name}={value}" for name, value in variables.items()]
    if not files:
        return Image(config, base.layers), None
    layer = _tar({name: body.encode() if isinstance(body, str) else body for name, body in files.items()})
    descriptor = _descriptor("layer.v1.tar", layer)
    config["rootfs"]["diff_ids"].append(descriptor["digest"])
    return Image(config, [*base.layers, descriptor]), layer


def write_variant(path: Path, tag: str, image: Image, layer: bytes | None) -> None:
    """The base's layers are left out: containerd finds them in its own store."""
    config = json.dumps(image.config).encode()
    manifest = json.dumps(
        {
            "schemaVersion": 2,
            "mediaType": f"{MEDIA_TYPE}.manifest.v1+json",
            "config": _descriptor("config.v1+json", config),
            "layers": image.layers,
        }
    ).encode()
    entry = _descriptor("manifest.v1+json", manifest) | {"annotations": {"io.containerd.image.name": tag}}
    files = {f"blobs/sha256/{hashlib.sha256(b).hexdigest()}": b for b in (config, manifest, layer) if b}
    files["index.json"] = json.dumps({"schemaVersion": 2, "manifests": [entry]}).encode()
    files["oci-layout"] = b'{"imageLayoutVersion": "1.0.0"}'
    path.write_bytes(_tar(files))
