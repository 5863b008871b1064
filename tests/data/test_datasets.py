"""The named sets, from small files in their publishers' layouts on a server on loopback."""

import functools
import gzip
import hashlib
import io
import tarfile
import threading
import zipfile
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from flycircuit import FlycircuitError, load_dataset, load_word_pairs
from flycircuit.data import datasets


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """A function that serves a file and returns its checksum. Every set's address points here."""
    served = tmp_path / "served"
    served.mkdir()
    server = HTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=served)
    )
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("FLYCIRCUIT_DATA", str(tmp_path / "données"))
    monkeypatch.setattr(datasets, "FASHION_URL", url)
    monkeypatch.setattr(datasets, "CIFAR_URL", url)
    monkeypatch.setattr(datasets, "URL", url)
    monkeypatch.setattr(datasets, "GLOVE_URL", url + "glove.840B.300d.zip")

    def serve(name, content):
        (served / name).write_bytes(content)
        return f"sha256:{hashlib.sha256(content).hexdigest()}"

    yield serve
    server.shutdown()
    server.server_close()


def test_the_odours_are_hallem_and_carlsons():
    odours = load_dataset("Odors")
    assert odours.values.shape == (110, 24)
    assert odours.values[odours.names.index("putrescine"), :4].tolist() == [6, -36, 26, -26]


def test_fashion_mnist(publish, monkeypatch):
    pixels = np.random.default_rng(0).integers(256, size=(5, 28, 28), dtype=np.uint8)
    labels = np.arange(5, dtype=np.uint8)
    parts = (pixels[:3], pixels[3:], labels[:3], labels[3:])
    for name, part in zip(list(datasets.FASHION_FILES), parts, strict=True):
        idx = bytes([0, 0, 8, part.ndim]) + np.array(part.shape, ">u4").tobytes() + part.tobytes()
        monkeypatch.setitem(datasets.FASHION_FILES, name, publish(name, gzip.compress(idx)))
    data = load_dataset("Fashion_MNIST")
    assert np.array_equal(data.values, pixels.reshape(5, 784))
    assert np.array_equal(data.labels, labels)


@pytest.mark.parametrize(
    ("name", "folder", "members", "label"),
    [
        ("cifar-10", "batches-bin", [*(f"data_batch_{n}" for n in "12345"), "test_batch"], [7]),
        ("cifar-100", "binary", ["train", "test"], [1, 7]),
    ],
)
def test_cifar(publish, monkeypatch, name, folder, members, label):
    buffer, file = io.BytesIO(), f"{name}-binary.tar.gz"
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for number, member in enumerate(members):
            entry = tarfile.TarInfo(f"{name}-{folder}/{member}.bin")
            entry.size = len(label) + 3072
            tar.addfile(entry, io.BytesIO(bytes(label + [number] * 3072)))
    monkeypatch.setitem(datasets.CIFAR_CHECKSUMS, file, publish(file, buffer.getvalue()))
    data = load_dataset(name)
    assert data.values.tolist() == [[number] * 3072 for number in range(len(members))]
    assert set(data.labels) == {7}


def test_glove_keeps_frequent_lower_case_words_and_those_asked_for(publish, monkeypatch, tmp_path):
    buffer, tokens = io.BytesIO(), ["the", "The", ". . .", "rare", "rarer"]
    with zipfile.ZipFile(buffer, "w") as archive:
        lines = (token + f" {n}" * 300 + "\n" for n, token in enumerate(tokens))
        archive.writestr("glove.840B.300d.txt", "".join(lines))
    monkeypatch.setattr(
        datasets, "GLOVE_CHECKSUM", publish("glove.840B.300d.zip", buffer.getvalue())
    )
    monkeypatch.setattr(datasets, "VOCABULARY", 2)
    assert load_dataset("glove").names == ["the", ". . ."]
    assert datasets.glove(tmp_path / "données", ["rarer", "the"]).values[:, 0].tolist() == [0, 2, 4]


def test_word_pairs_are_held_to_their_checksum(publish, monkeypatch):
    checksum = publish("EN-MEN-TR-3k.txt", b"Sun\tsunlight\t50.0\r\n\r\n")
    with pytest.raises(FlycircuitError, match="does not match its checksum"):
        load_word_pairs("MEN")
    monkeypatch.setitem(datasets.WORD_SETS, "men", ("EN-MEN-TR-3k.txt", checksum))
    assert load_word_pairs("MEN").to_numpy().tolist() == [["sun", "sunlight", 50]]


def test_a_failed_download_says_which_file_to_put_where(publish):
    with pytest.raises(
        FlycircuitError, match=r"cifar-10-binary\.tar\.gz.*put that file in .*données"
    ):
        load_dataset("cifar-10")
