"""Each step in a few lines of NumPy, on one image of height x width x channels.

The draws follow docs/architecture.md.
"""

import numpy as np

from idxmap.augment import Affine, Crop, Elastic, Erase, Flip, Pad, Resize, ResizedCrop


def branch(state, number):
    state = (state + (number + 1) * 0x9E3779B97F4A7C15) % 2**64
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
    return state ^ state >> 31


def uniform(stream, number, low=0, high=1):
    return low + (high - low) * (branch(stream, number) >> 11) / 2**53


def below(stream, number, count):
    return (branch(stream, number) >> 24) * count >> 40


def repeated(value, count):
    return np.resize(value, count).tolist()


def pad(image, padding, fill):
    left, top, right, bottom = repeated(padding, 4)
    margin = max(0, left, top, right, bottom)
    height, width, channels = image.shape
    canvas = np.full((height + 2 * margin, width + 2 * margin, channels), fill, image.dtype)
    canvas[margin : margin + height, margin : margin + width] = image
    return canvas[margin - top : margin + height + bottom, margin - left : margin + width + right]


def crop(image, step, stream):
    image = pad(image, step.padding, step.fill)
    height, width = repeated(step.size, 2)
    spare_rows = image.shape[0] - height
    spare_columns = image.shape[1] - width
    if step.center:
        top = round(spare_rows / 2)
        left = round(spare_columns / 2)
    else:
        top = below(stream, 0, spare_rows + 1)
        left = below(stream, 1, spare_columns + 1)
    return image[top : top + height, left : left + width]


def flip(image, step, stream):
    return np.flip(image, 0 if step.vertical else 1) if uniform(stream, 0) < step.p else image


def erase(image, step, stream):
    if uniform(stream, 0) >= step.p:
        return image
    image = image.copy()
    height, width = image.shape[:2]
    for attempt in range(10):
        area = height * width * uniform(stream, 3 + 2 * attempt, *step.scale)
        ratio = np.exp(uniform(stream, 4 + 2 * attempt, *np.log(step.ratio)))
        rows, columns = round((area * ratio) ** 0.5), round((area / ratio) ** 0.5)
        if rows < height and columns < width:
            top, left = below(stream, 1, height - rows + 1), below(stream, 2, width - columns + 1)
            image[top : top + rows, left : left + columns] = step.value
            break
    return image


def tents(points, size, reach=1):
    return (1 - abs(np.arange(size) - points[..., None]) / reach).clip(0)


def resize(image, step, stream):
    sides = image.shape[:2]
    size = step.size if np.size(step.size) == 2 else [step.size * n // min(sides) for n in sides]
    down, across = (
        tents((np.arange(new) + 0.5) * old / new - 0.5, old, max(old / new, 1))
        for old, new in zip(sides, size, strict=True)
    )
    down, across = down / down.sum(1, keepdims=True), across / across.sum(1, keepdims=True)
    return np.einsum("yh,xw,hwc->yxc", down, across, image.astype("f8"), optimize=True)


def resized_crop(image, step, stream):
    height, width = image.shape[:2]
    for attempt in range(10):
        area = height * width * uniform(stream, 2 + 2 * attempt, *step.scale)
        ratio = np.exp(uniform(stream, 3 + 2 * attempt, *np.log(step.ratio)))
        rows, columns = round((area / ratio) ** 0.5), round((area * ratio) ** 0.5)
        if 0 < rows <= height and 0 < columns <= width:
            top, left = below(stream, 0, height - rows + 1), below(stream, 1, width - columns + 1)
            break
    else:
        ratio = np.clip(width / height, *step.ratio)
        rows, columns = min(round(width / ratio), height), min(round(height * ratio), width)
        top, left = (height - rows) // 2, (width - columns) // 2
    part = image[top : top + rows, left : left + columns]
    return resize(part, Resize(repeated(step.size, 2)), stream)


def read_at(image, xs, ys, fill):
    down, across = tents(ys, image.shape[0]), tents(xs, image.shape[1])
    lifted = image.astype("f8") - fill
    return np.einsum("yxh,yxw,hwc->yxc", down, across, lifted, optimize=True) + fill


def affine(image, step, stream):
    def span(given):
        return tuple(given) if np.ndim(given) else (-given, given)

    sides = np.array(image.shape[1::-1])
    largest_shifts = sides * (step.translate or (0, 0))
    shear = (*span(step.shear or 0), 0, 0)
    turn = np.radians(uniform(stream, 0, *span(step.degrees)))
    shift = [round(uniform(stream, 1 + axis, *span(largest_shifts[axis]))) for axis in (0, 1)]
    scale = uniform(stream, 3, *(step.scale or (1, 1)))
    shear_x = np.tan(np.radians(uniform(stream, 4, *shear[0:2])))
    shear_y = np.tan(np.radians(uniform(stream, 5, *shear[2:4])))
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    forward = rotation @ [[1, 0], [-shear_y, 1]] @ [[1, -shear_x], [0, 1]] * scale
    centre = (sides - 1) / 2
    points = np.indices(image.shape[:2])[::-1].transpose(1, 2, 0) - centre - shift
    points = points @ np.linalg.inv(forward).T + centre
    points = points.round() if step.interpolation == "nearest" else points
    return read_at(image, points[..., 0], points[..., 1], step.fill)


def noise(key, count):
    bits = np.uint32(key % 2**32) + np.arange(count, dtype="u4") * np.uint32(0x9E3779B9)
    bits = (bits ^ bits >> 16) * np.uint32(0x85EBCA6B) + np.uint32(key >> 32)
    return ((bits ^ bits >> 13) * np.uint32(0xC2B2AE35)).view("i4") / 2**31


def elastic(image, step, stream):
    height, width = image.shape[:2]
    sigmas = repeated(step.sigma, 2)
    moved = []
    for at, alpha in enumerate(repeated(step.alpha, 2)):
        field = noise(branch(stream, at), height * width).reshape(width, height).T
        radius = int(8 * sigmas[at] + 1) // 2
        field = np.pad(field, radius, "reflect")
        for axis, sigma in zip((1, 0), sigmas, strict=True):
            bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) / (sigma or 1e-9)) ** 2)
            field = np.apply_along_axis(np.convolve, axis, field, bell / bell.sum(), "valid")
        moved.append(np.indices((height, width))[1 - at] + field * alpha / 2)
    return read_at(image, *moved, step.fill)


_STEPS = {
    Pad: lambda image, step, stream: pad(image, step.padding, step.fill),
    Crop: crop,
    Flip: flip,
    Erase: erase,
    Resize: resize,
    ResizedCrop: resized_crop,
    Affine: affine,
    Elastic: elastic,
}


def augmented(images, steps, seed, epoch=0, view=0):
    """Images in the order of an epoch. What is interpolated comes back as float64, unrounded."""
    key = int(np.random.PCG64(np.random.SeedSequence(seed, spawn_key=(2, epoch))).random_raw())
    if view:
        key = int(np.random.PCG64(np.random.SeedSequence(key, spawn_key=(3, view))).random_raw())
    results = []
    for place, image in enumerate(images):
        image = np.atleast_3d(image)
        for number, step in enumerate(steps):
            image = _STEPS[type(step)](image, step, branch(branch(key, place), number))
        results.append(image if images.ndim == 4 else image[..., 0])
    return np.stack(results)
