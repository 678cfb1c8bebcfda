"""Train a small network with NumPy alone.

Usage: python examples/train_numpy.py FOLDER
"""

import argparse

import numpy as np

import idxmap


def forward(weights, x):
    w1, b1, w2, b2 = weights
    hidden = np.maximum(x @ w1 + b1, 0)
    return hidden, hidden @ w2 + b2


def gradients(weights, x, one_hot):
    hidden, logits = forward(weights, x)
    scores = np.exp(logits - logits.max(axis=1, keepdims=True))
    error = (scores / scores.sum(axis=1, keepdims=True) - one_hot) / len(x)
    back = (error @ weights[2].T) * (hidden > 0)
    return x.T @ back, back.sum(axis=0), hidden.T @ error, error.sum(axis=0)


def accuracy(weights, dataset, prepare):
    batches = dataset.batches(1024, shuffle=False, **prepare)
    hits = sum((forward(weights, x)[1].argmax(axis=1) == y).sum() for x, y in batches)
    return hits / len(dataset)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--epochs", type=int, default=8)
    options = parser.parse_args()

    train, validation, test = idxmap.load_splits(options.folder, ratio=0.9, seed=0)
    stats = train.stats()
    prepare = {"flatten": True, "mean": stats.mean, "std": stats.std}

    rng, weights = np.random.default_rng(0), []
    for inputs, outputs in (train[0][0].size, 128), (128, train.num_classes):
        weights.append(rng.normal(0, inputs**-0.5, (inputs, outputs)).astype(np.float32))
        weights.append(np.zeros(outputs, np.float32))

    batches = train.batches(128, seed=0, one_hot=True, **prepare)
    history = []
    for epoch in range(options.epochs):
        for x, y in batches:
            for weight, gradient in zip(weights, gradients(weights, x, y), strict=True):
                weight -= 0.15 * 0.8**epoch * gradient
        score = accuracy(weights, validation, prepare)
        history.append((score, epoch, [weight.copy() for weight in weights]))
        print(f"epoch {epoch}: validation accuracy {score:.4f}")

    _, epoch, best = max(history, key=lambda record: record[0])
    print(f"best epoch {epoch}: test accuracy {accuracy(best, test, prepare):.4f}")


if __name__ == "__main__":
    main()
