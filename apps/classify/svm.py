"""Fits the n-gram model's support vector machines, beside the recurrent model's training."""

import threading
from concurrent.futures import Future

import numpy as np
import scipy.sparse
from sklearn.svm import LinearSVC

TOLERANCE = 0.05
ERROR_COST = 0.4
# Where n-grams of one text are kept, they let it be fitted alone, which regularises the others.
ERROR_COST_WITH_RARE = 1.0
Machines = tuple[np.ndarray, np.ndarray]  # the kernel [features, classes], and the biases

_solver = threading.Lock()  # liblinear has one random generator, so fits side by side would not repeat


def fit_in_background(
    matrix: scipy.sparse.csr_array, targets: np.ndarray, error_cost: float
) -> Future[Machines]:
    """One machine for each column of the boolean `targets` [texts, classes]."""
    fitted: Future[Machines] = Future()

    def work() -> None:
        try:
            with _solver:
                fitted.set_result(_fit(matrix.astype("float64"), targets, error_cost))
        except Exception as error:
            fitted.set_exception(error)

    # An executor's thread would hold up Ctrl-C.
    threading.Thread(target=work, name="svm", daemon=True).start()
    return fitted


def _fit(matrix: scipy.sparse.csr_array, targets: np.ndarray, error_cost: float) -> Machines:
    kernel = np.zeros((matrix.shape[1], targets.shape[1]), "float32")
    bias = np.where(targets[0], 1.0, -1.0)
    labels = np.flatnonzero(targets.any(axis=0) & ~targets.all(axis=0))
    if len(labels) > 2 and (targets.sum(axis=1) == 1).all():
        problems = [(labels, targets.argmax(axis=1))]  # one call, because each call copies the matrix
    else:
        problems = [(np.array([label]), targets[:, label]) for label in labels]
    for columns, classes in problems:
        machine = LinearSVC(C=error_cost, dual=True, tol=TOLERANCE, random_state=0).fit(matrix, classes)
        kernel[:, columns] = machine.coef_.T
        bias[columns] = machine.intercept_
    return kernel, bias
