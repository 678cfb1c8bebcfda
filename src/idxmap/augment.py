"""Steps of augmentation, which run inside the native call that makes a batch.

Pass a list of them as `augment` to `Dataset.batches`. They run in that order, on the stored values,
with fresh draws for each image. Their arguments mean what torchvision's do.

A step's limits depend on the images, so making a step checks nothing. A wrong argument raises a
`ValueError` that names the step when you pass it to `batches`.

Examples:
    >>> from idxmap.augment import Crop, Flip
    >>> ds = idxmap.Dataset(np.zeros((10, 28, 28), np.uint8))
    >>> x, y = next(iter(ds.batches(4, augment=[Crop(24), Flip()])))
    >>> x.shape
    (4, 24, 24)
"""

from idxmap._dataset.batch.steps import Affine, Crop, Elastic, Erase, Flip, Pad, Resize, ResizedCrop

__all__ = ["Affine", "Crop", "Elastic", "Erase", "Flip", "Pad", "Resize", "ResizedCrop"]
