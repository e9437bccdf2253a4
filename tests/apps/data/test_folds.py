import numpy as np

from recurra.apps.data.folds import FOLDS, NEVER, assign_folds, folds_for


def test_every_fold_leaves_each_class_an_example_and_copies_stay_together():
    labels = [["many"]] * 40 + [["pair"]] * 2 + [["alone"], ["twice"], ["twice"], ["many", "rare"]]
    groups = np.array([*range(43), 50, 50, 51], np.uint64)
    folds = assign_folds(groups, labels)
    assert np.bincount(folds[:40]).tolist() == [40 // FOLDS] * FOLDS
    assert NEVER != folds[40] != folds[41] != NEVER
    assert folds[42:].tolist() == [NEVER] * 4
    assert assign_folds(groups[::-1], labels[::-1]).tolist() == folds[::-1].tolist()


def test_only_as_many_folds_are_run_as_are_needed():
    folds = np.array([NEVER, *range(5)] * 10)
    assert [folds_for(folds, wanted) for wanted in (1, 10, 11, 500)] == [1, 1, 2, 5]
