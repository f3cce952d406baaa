"""However a manifest was saved, it reads the same or is refused with the reason."""

import json

import pytest
import yaml

from mpibootstrap.cli.output import formats
from mpibootstrap.client.manifest import manifests
from mpibootstrap.errors import InvalidJob
from mpibootstrap.kinds import yaml_loader
from tests.support.bad_jobs import CONTAINER, edited

JOB = edited({f"{CONTAINER}.args": ["é😀", "\\ud83d\\ude00", "a\tb"]})
TEXT = yaml.safe_dump(JOB, allow_unicode=True)
OTHER = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: inputs}\n"


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "job.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        job, others = manifests.load_one(tmp_path / "job.yaml")
        return [job], [*map(manifests.title, others)]

    return read


SAVED = {
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "no last newline": TEXT.rstrip(),
    "empty documents": f"---\n# nothing\n---\n{TEXT}---\n",
    "json": json.dumps(JOB),
    "json with tabs": json.dumps(JOB, indent="\t"),
    "list": json.dumps({"apiVersion": "v1", "kind": "List", "items": [JOB]}),
    **{name: TEXT.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")},
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_reads_the_same(read, way):
    assert read(SAVED[way]) == ([JOB], [])


def test_other_objects_are_named(read):
    assert read(f"\ufeff{OTHER}---\n\ufeff{TEXT}") == ([JOB], ["ConfigMap inputs"])


def test_plain_values_mean_what_they_do_to_kubectl():
    text = b"[20:00, 2024-01-01, 0644, 0x10, 1e3, 0.5, 1_000, yes, '1', !!str 2, =, ~, 500m, -n]"
    expected = ["20:00", "2024-01-01", 420, 16, 1000.0, 0.5, 1000, True, "1", "2", "=", None, "500m", "-n"]
    assert yaml_loader.parse(text) == [expected]


def test_what_is_printed_reads_back_the_same():
    words = {"args": ["y", "N", "1e3", "0o7", "08", "20:00", "", "null", "a\nb", "é", "1", "<<"]}
    assert yaml_loader.parse(formats.dump(words, "yaml").encode()) == [words]


def test_anchors_and_merges_work():
    (document,) = yaml_loader.parse(b"a: &a {x: 1, z: 2}\nb: {x: 3, <<: *a}\nc: *a")
    assert (document["b"], document["c"]) == ({"x": 3, "z": 2}, {"x": 1, "z": 2})


def growing(first, step, count):
    return f"a0: &a0 {first}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {step.format(f'*a{n}')}\n" for n in range(count)
    )


REFUSED = {
    "empty": ("", "it is empty"),
    "no job": (OTHER, 'of kubeflow.org, only kind "ConfigMap"'),
    "two jobs": (f"{TEXT}---\n{TEXT}", "holds 2 jobs"),
    "a script": ("#!/bin/sh\nmpirun a.out\n", "document 1 is not a Kubernetes object"),
    "duplicate": ("a: 1\nb: 2\na: 3\n", 'line 3: "a" is given twice'),
    "duplicate in json": ('{"a": 1,\n"a": 2}', 'line 2: "a" is given twice'),
    "tab": ("a:\n\tb: 1\n", "line 2: YAML is indented with spaces"),
    "fence": (f"```yaml\n{TEXT}```\n", "line 1: remove the Markdown fence"),
    "no-break space": ("a:\xa01\nb: 2\n", "no-break space"),
    "unclosed": ("a: [1\nb: 2\n", "line 2: not valid YAML"),
    "template": ("image: {{ .Values.image }}\n", "line 1: a key must be text"),
    "latin-1": (b"a: 1\nb: \xe9\n", "line 2: not UTF-8"),
    "binary": (b"\x7fELF\x02\x01\0\0", "control characters"),
    "python tag": ("a: !!python/name:os.getcwd ''", "has no meaning in a manifest"),
    "own alias": ("a: &a [*a]", "has no anchor before it"),
    "large": ("#" * (yaml_loader.MAX_BYTES + 1), "limit of 4 MiB"),
    "deep": ("[" * 65 + "]" * 65, "more than 64 levels"),
    "very deep": ("[" * 100_000, "nest"),
    "deep through aliases": (growing("[]", "[{0}]", 100), "more than 64 levels"),
    "many through aliases": (growing("x", "[{0}, {0}, {0}, {0}]", 40), "limit of 200,000 values"),
    "long through aliases": (growing("x" * 1_000_000, "[{0}, {0}]", 6), "or 16 MiB"),
}


@pytest.mark.timeout(20)
@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_file_is_refused_at_once_with_the_reason(read, case):
    content, reason = REFUSED[case]
    with pytest.raises(InvalidJob, match=r"job\.yaml: ") as caught:
        read(content)
    assert reason in str(caught.value)
