"""The published datasets. Checksums are of the files as published, and bind downloads only."""

import re
import string
from collections.abc import Mapping
from typing import NamedTuple


class Split(NamedTuple):
    images: str
    labels: str
    rows: slice = slice(None)


class Published(NamedTuple):
    name: str
    folder: str
    torchvision_folder: str
    credit: str
    classes: tuple[str, ...]
    splits: Mapping[str, Split]
    mirrors: tuple[str, ...]
    checksums: Mapping[str, str]
    archive: str | None = None
    """The one zip that holds the files, where they are not published singly."""
    transposed: bool = False
    first_label: int = 0

    @property
    def stored_classes(self) -> tuple[str, ...]:
        """Names for the labels as the files have them."""
        return ("N/A",) * self.first_label + self.classes


def _pair(prefix: str, labels: str = "idx1-ubyte", suffix: str = "gz") -> Split:
    return Split(f"{prefix}-images-idx3-ubyte.{suffix}", f"{prefix}-labels-{labels}.{suffix}")


def _checksums(algorithm: str, splits: list[Split], *digests: str) -> dict[str, str]:
    files = (file for split in splits for file in (split.images, split.labels))
    return {file: f"{algorithm}:{digest}" for file, digest in zip(files, digests, strict=True)}


_DIGITS = tuple(string.digits)
_CLASSIC = {"train": _pair("train"), "test": _pair("t10k")}
_QMNIST = {
    "train": _pair("qmnist-train", "idx2-int"),
    "test": _pair("qmnist-test", "idx2-int"),
    "nist": _pair("xnist", "idx2-int", "xz"),
}
_MERGED = string.digits + string.ascii_uppercase + "abdefghnqrt"
_EMNIST = {
    "byclass": string.digits + string.ascii_uppercase + string.ascii_lowercase,
    "bymerge": _MERGED,
    "balanced": _MERGED,
    "letters": string.ascii_lowercase,
    "digits": string.digits,
    "mnist": string.digits,
}

_ALL = [
    Published(
        name="mnist",
        folder="mnist",
        torchvision_folder="MNIST",
        credit="LeCun, Cortes and Burges; CC BY-SA 3.0",
        classes=_DIGITS,
        splits=_CLASSIC,
        mirrors=(
            "https://ossci-datasets.s3.amazonaws.com/mnist/",
            "https://storage.googleapis.com/cvdf-datasets/mnist/",
        ),
        checksums=_checksums(
            "sha256",
            [*_CLASSIC.values()],
            "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
            "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
            "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
            "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
        ),
    ),
    Published(
        name="fashion-mnist",
        folder="fashion-mnist",
        torchvision_folder="FashionMNIST",
        credit="Zalando SE; MIT",
        classes=(
            *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
            *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
        ),
        splits=_CLASSIC,
        mirrors=(
            "https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
            "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        ),
        checksums=_checksums(
            "sha256",
            [*_CLASSIC.values()],
            "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
            "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
            "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
            "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
        ),
    ),
    Published(
        name="kmnist",
        folder="kmnist",
        torchvision_folder="KMNIST",
        credit="ROIS-DS Center for Open Data in the Humanities; CC BY-SA 4.0",
        classes=tuple("おきすつなはまやれを"),
        splits=_CLASSIC,
        mirrors=("http://codh.rois.ac.jp/kmnist/dataset/kmnist/",),
        checksums=_checksums(
            "sha256",
            [*_CLASSIC.values()],
            "51467d22d8cc72929e2a028a0428f2086b092bb31cfb79c69cc0a90ce135fde4",
            "e38f9ebcd0f3ebcdec7fc8eabdcdaef93bb0df8ea12bee65224341c8183d8e17",
            "edd7a857845ad6bb1d0ba43fe7e794d164fe2dce499a1694695a792adfac43c5",
            "20bb9a0ef54c7db3efc55a92eef5582c109615df22683c380526788f98e42a1c",
        ),
    ),
    *(
        Published(
            name=f"emnist-{variant}",
            folder="emnist",
            torchvision_folder="EMNIST",
            credit="Cohen et al. 2017; NIST",
            classes=tuple(classes),
            splits={split: _pair(f"emnist-{variant}-{split}") for split in ("train", "test")},
            mirrors=("https://biometrics.nist.gov/cs_links/EMNIST/",),
            checksums={
                "gzip.zip": "sha256:"
                "fb9bb67e33772a9cc0b895e4ecf36d2cf35be8b709693c3564cea2a019fcda8e"
            },
            archive="gzip.zip",
            transposed=True,
            first_label=1 if variant == "letters" else 0,
        )
        for variant, classes in _EMNIST.items()
    ),
    Published(
        name="qmnist",
        folder="qmnist",
        torchvision_folder="QMNIST",
        credit="Yadav and Bottou; BSD-style",
        classes=_DIGITS,
        splits={
            **_QMNIST,
            "test10k": _QMNIST["test"]._replace(rows=slice(10000)),
            "test50k": _QMNIST["test"]._replace(rows=slice(10000, None)),
        },
        mirrors=("https://raw.githubusercontent.com/facebookresearch/qmnist/master/",),
        checksums=_checksums(
            "md5",
            [*_QMNIST.values()],
            "ed72d4157d28c017586c42bc6afe6370",
            "0058f8dd561b90ffdd0f734c6a30e5e4",
            "1394631089c404de565df7b7aeaf9412",
            "5b5b05890a5e13444e108efe57b788aa",
            "7f124b3b8ab81486c9d8c2749c17f834",
            "5ed0e788978e45d4a8bd4b7caec3d79d",
        ),
    ),
]
CATALOG = {published.name: published for published in _ALL}


def look_up(name: str) -> Published | None:
    """The dataset of this name, in any letter case, with or without its hyphen."""
    wanted = re.sub("[-_]", "", name.lower())
    return next((found for key, found in CATALOG.items() if key.replace("-", "") == wanted), None)
