"""Steps of augmentation, which run inside the native call that makes a batch.

Pass a list of them as `augment` to `Dataset.batches`. They run in that order, on the stored values,
with fresh draws for each image. Their arguments mean what torchvision's do.
"""

from idxmap._batch.steps import Affine, Crop, Elastic, Erase, Flip, Pad, Resize

__all__ = ["Affine", "Crop", "Elastic", "Erase", "Flip", "Pad", "Resize"]
