"""python -m benchmarks.search_quality: the best inner score that each search finds for one budget."""

import argparse

import numpy as np
from sklearn.datasets import make_classification
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale

from benchmarks.cases.searches import genetic_peer, ours
from fspipe import register
from fspipe.stages.wrappers.subset_search import SearchStage


@register("random_search")
class RandomSearch(SearchStage):
    """Subsets drawn at random, evenly over sizes."""

    def search(self, space, rng):
        while True:
            yield space.random(rng, 50)


def problems():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 8)) @ rng.normal(size=(8, 60)) / 3 + rng.normal(size=(150, 60))
    y = X[:, :20] @ rng.normal(size=20) + 3 * rng.normal(size=150)
    yield "Least squares, 150 x 60, R2", (X, y, LinearRegression(), "r2")
    X, y = make_classification(200, 40, n_informative=8, n_clusters_per_class=3, random_state=0)
    yield "5-NN, 200 x 40, accuracy", (scale(X), y, KNeighborsClassifier(), "accuracy")


def best_score(search, problem, evaluations, seed):
    if search == "sklearn-genetic-opt":
        return genetic_peer(*problem, evaluations, seed)[1]
    return ours(search, *problem, k="best", max_evaluations=evaluations, seed=seed)[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--evaluations", type=int, default=600, help="distinct subsets that each may score")
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    found = dict(problems())
    print(
        f"Mean and standard deviation over {args.seeds} seeds, at most {args.evaluations:,} subsets each.\n"
    )
    print(f"| Search | {' | '.join(found)} |\n" + "|---" * (1 + len(found)) + "|")
    for search in ("genetic", "ant_colony", "annealing", "random_search", "sklearn-genetic-opt"):
        cells = []
        for problem in found.values():
            scores = [best_score(search, problem, args.evaluations, seed) for seed in range(args.seeds)]
            cells.append(f"{np.mean(scores):.3f} ± {np.std(scores):.3f}")
        print(f"| {search} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
