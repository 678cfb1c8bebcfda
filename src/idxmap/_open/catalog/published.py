"""The published datasets, and what is known of their files."""

import re
import string
from collections.abc import Mapping
from typing import NamedTuple


class FileFacts(NamedTuple):
    """A file as published. A download must have its checksum; a file already there need not."""

    md5: str
    sha256: str | None = None
    size: int | None = None
    """Given where `start_crc` is not known: it says when a checksum is worth its time."""
    start_crc: int | None = None
    """The CRC-32 of its first bytes once unpacked, which identifies it in any container."""

    @property
    def checksum(self) -> str:
        """The strongest that is known, as "ALGORITHM:DIGEST"."""
        if self.sha256:
            return f"sha256:{self.sha256}"
        return f"md5:{self.md5}"


class Split(NamedTuple):
    images: str
    labels: str
    rows: slice = slice(None)

    @property
    def names(self) -> tuple[str, str]:
        return self.images, self.labels


class Published(NamedTuple):
    name: str
    folder: str
    torchvision_folder: str
    credit: str
    classes: tuple[str, ...]
    splits: Mapping[str, Split]
    mirrors: tuple[str, ...]
    files: Mapping[str, FileFacts]
    """What the mirrors have, by name."""
    archive: str | None = None
    """The one zip that holds the splits' files, where they are not published singly."""
    transposed: bool = False
    first_label: int = 0

    @property
    def stored_classes(self) -> tuple[str, ...]:
        """Names for the labels as the files have them."""
        return ("N/A",) * self.first_label + self.classes


def _split(prefix: str, labels: str = "idx1-ubyte", suffix: str = "gz") -> Split:
    return Split(f"{prefix}-images-idx3-ubyte.{suffix}", f"{prefix}-labels-{labels}.{suffix}")


_DIGITS = tuple(string.digits)
_TRAIN_AND_T10K = {"train": _split("train"), "test": _split("t10k")}
# How MNIST's training labels begin. So do QMNIST's, in a file that holds only the classes.
_DIGIT_LABELS_CRC = 0xE7A72220

_MNIST = Published(
    name="mnist",
    folder="mnist",
    torchvision_folder="MNIST",
    credit="LeCun, Cortes and Burges; CC BY-SA 3.0",
    classes=_DIGITS,
    splits=_TRAIN_AND_T10K,
    mirrors=(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
    ),
    files={
        "train-images-idx3-ubyte.gz": FileFacts(
            md5="f68b3c2dcbeaaa9fbdd348bbdeb94873",
            sha256="440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
            size=9_912_422,
        ),
        "train-labels-idx1-ubyte.gz": FileFacts(
            md5="d53e105ee54ea40749a09fcbcd1e9432",
            sha256="3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
            start_crc=_DIGIT_LABELS_CRC,
        ),
        "t10k-images-idx3-ubyte.gz": FileFacts(
            md5="9fb629c4189551a2d022fa330f9573f3",
            sha256="8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
            start_crc=0xBB57D16E,
        ),
        "t10k-labels-idx1-ubyte.gz": FileFacts(
            md5="ec29112dd5afa0611ce80d1b7f02629c",
            sha256="f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
            start_crc=0xC7902AC8,
        ),
    },
)

_FASHION_MNIST = Published(
    name="fashion-mnist",
    folder="fashion-mnist",
    torchvision_folder="FashionMNIST",
    credit="Zalando SE; MIT",
    classes=(
        "T-shirt/top",
        "Trouser",
        "Pullover",
        "Dress",
        "Coat",
        "Sandal",
        "Shirt",
        "Sneaker",
        "Bag",
        "Ankle boot",
    ),
    splits=_TRAIN_AND_T10K,
    mirrors=(
        "https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    ),
    files={
        "train-images-idx3-ubyte.gz": FileFacts(
            md5="8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            sha256="3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
            start_crc=0xEAD75EC1,
        ),
        "train-labels-idx1-ubyte.gz": FileFacts(
            md5="25c81989df183df01b3e8a0aad5dffbe",
            sha256="a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
            start_crc=0x492F64C8,
        ),
        "t10k-images-idx3-ubyte.gz": FileFacts(
            md5="bef4ecab320f06d8554ea6380940ec79",
            sha256="346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
            start_crc=0xB5E2CE10,
        ),
        "t10k-labels-idx1-ubyte.gz": FileFacts(
            md5="bb300cfdad3c16e7a12a480ee83cd310",
            sha256="67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
            start_crc=0x1D8BEE05,
        ),
    },
)

_KMNIST = Published(
    name="kmnist",
    folder="kmnist",
    torchvision_folder="KMNIST",
    credit="ROIS-DS Center for Open Data in the Humanities; CC BY-SA 4.0",
    classes=tuple("おきすつなはまやれを"),
    splits=_TRAIN_AND_T10K,
    mirrors=("http://codh.rois.ac.jp/kmnist/dataset/kmnist/",),
    files={
        "train-images-idx3-ubyte.gz": FileFacts(
            md5="bdb82020997e1d708af4cf47b453dcf7",
            sha256="51467d22d8cc72929e2a028a0428f2086b092bb31cfb79c69cc0a90ce135fde4",
            size=18_165_135,
        ),
        "train-labels-idx1-ubyte.gz": FileFacts(
            md5="e144d726b3acfaa3e44228e80efcd344",
            sha256="e38f9ebcd0f3ebcdec7fc8eabdcdaef93bb0df8ea12bee65224341c8183d8e17",
            size=29_497,
        ),
        "t10k-images-idx3-ubyte.gz": FileFacts(
            md5="5c965bf0a639b31b8f53240b1b52f4d7",
            sha256="edd7a857845ad6bb1d0ba43fe7e794d164fe2dce499a1694695a792adfac43c5",
            size=3_041_136,
        ),
        "t10k-labels-idx1-ubyte.gz": FileFacts(
            md5="7320c461ea6c1c855c0b718fb2a4b134",
            sha256="20bb9a0ef54c7db3efc55a92eef5582c109615df22683c380526788f98e42a1c",
            size=5_120,
        ),
    },
)

_QMNIST_TEST = _split("qmnist-test", "idx2-int")
_QMNIST = Published(
    name="qmnist",
    folder="qmnist",
    torchvision_folder="QMNIST",
    credit="Yadav and Bottou; BSD-style",
    classes=_DIGITS,
    splits={
        "train": _split("qmnist-train", "idx2-int"),
        "test": _QMNIST_TEST,
        "nist": _split("xnist", "idx2-int", "xz"),
        "test10k": _QMNIST_TEST._replace(rows=slice(10000)),
        "test50k": _QMNIST_TEST._replace(rows=slice(10000, None)),
    },
    mirrors=("https://raw.githubusercontent.com/facebookresearch/qmnist/master/",),
    files={
        "qmnist-train-images-idx3-ubyte.gz": FileFacts(md5="ed72d4157d28c017586c42bc6afe6370"),
        "qmnist-train-labels-idx2-int.gz": FileFacts(
            md5="0058f8dd561b90ffdd0f734c6a30e5e4",
            start_crc=_DIGIT_LABELS_CRC,
        ),
        "qmnist-test-images-idx3-ubyte.gz": FileFacts(md5="1394631089c404de565df7b7aeaf9412"),
        "qmnist-test-labels-idx2-int.gz": FileFacts(
            md5="5b5b05890a5e13444e108efe57b788aa",
            start_crc=0x44F9D877,
        ),
        "xnist-images-idx3-ubyte.xz": FileFacts(md5="7f124b3b8ab81486c9d8c2749c17f834"),
        "xnist-labels-idx2-int.xz": FileFacts(
            md5="5ed0e788978e45d4a8bd4b7caec3d79d",
            start_crc=0x5CC26AB5,
        ),
    },
)

_EMNIST_FILES = {
    "gzip.zip": FileFacts(
        md5="58c8d27c78d21e728a6bc7b3cc06412e",
        sha256="fb9bb67e33772a9cc0b895e4ecf36d2cf35be8b709693c3564cea2a019fcda8e",
    ),
}
_EMNIST_MERGED = string.digits + string.ascii_uppercase + "abdefghnqrt"


def _emnist(variant: str, classes: str, first_label: int = 0) -> Published:
    name = f"emnist-{variant}"
    return Published(
        name=name,
        folder="emnist",
        torchvision_folder="EMNIST",
        credit="Cohen et al. 2017; NIST",
        classes=tuple(classes),
        splits={"train": _split(f"{name}-train"), "test": _split(f"{name}-test")},
        mirrors=("https://biometrics.nist.gov/cs_links/EMNIST/",),
        files=_EMNIST_FILES,
        archive="gzip.zip",
        transposed=True,
        first_label=first_label,
    )


_ALL = [
    _MNIST,
    _FASHION_MNIST,
    _KMNIST,
    _emnist("byclass", string.digits + string.ascii_uppercase + string.ascii_lowercase),
    _emnist("bymerge", _EMNIST_MERGED),
    _emnist("balanced", _EMNIST_MERGED),
    _emnist("letters", string.ascii_lowercase, first_label=1),
    _emnist("digits", string.digits),
    _emnist("mnist", string.digits),
    _QMNIST,
]
CATALOG = {published.name: published for published in _ALL}


def look_up(name: str) -> Published | None:
    """The dataset of this name, in any letter case, with or without its hyphen."""
    wanted = re.sub("[-_]", "", name.lower())
    for published in _ALL:
        if published.name.replace("-", "") == wanted:
            return published
    return None
