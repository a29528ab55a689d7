"""The helpers that other tests trust: they agree with outside answers, and can say no."""

import hard_cases
import numpy as np
import pytest
from oracles import assert_same_fit, firth, glm, limit, newton, quiet, simulate

import jaxlogreg as jlr

X, y = simulate(0, 120, 2)


def test_newton_matches_statsmodels():
    weights, offset = 1 + np.arange(120) % 3, np.cos(np.arange(120))
    for ours, theirs in [
        (newton(X, y, weights, offset), glm(X, y, weights, offset)),
        (newton(X, y, cov="robust"), glm(X, y, cov_type="HC0")),
    ]:
        np.testing.assert_allclose(
            [*ours.coef, *ours.stderr, ours.loglik], [*theirs.params, *theirs.bse, theirs.llf], 1e-9
        )


def test_firth_matches_brglm2():
    case = hard_cases.read("quasi_tied_threshold")
    np.testing.assert_allclose(firth(case.X, case.y).coef, case.answer["firth_coef"], rtol=1e-6)


def test_the_limit_of_a_separated_design_with_a_copy():
    flagged = (np.arange(120) < 30) & (y == 0)
    answer, rest = limit(np.c_[X, X[:, 0], flagged], y), glm(X[~flagged], y[~flagged])
    assert answer.status == jlr.Status.SEPARATED
    np.testing.assert_allclose(answer.coef, [*rest.params, np.nan, -np.inf])


def test_two_equal_failures_are_not_the_same_fit_unless_expected():
    with quiet():
        failed = jlr.fit(X, y, max_iter=1)
    assert_same_fit(failed, failed, status=jlr.Status.NOT_CONVERGED)
    with pytest.raises(AssertionError):
        assert_same_fit(failed, failed)


@pytest.mark.parametrize("field", ["coef", "stderr", "loglik"])
@pytest.mark.parametrize("factor", [1 + 1e-6, np.nan])
def test_a_wrong_number_is_not_the_same_fit(field, factor):
    right = newton(X, y)
    wrong = right._replace(**{field: getattr(right, field) * factor})
    with pytest.raises(AssertionError):
        assert_same_fit(wrong, right)
