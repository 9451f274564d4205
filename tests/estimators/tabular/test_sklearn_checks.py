"""scikit-learn's estimator checks."""

from dataclasses import replace

from sklearn.utils.estimator_checks import parametrize_with_checks

from chainrule import TabularClassifier, TabularRegressor
from chainrule.estimators.tabular.portfolio import Bracket, Candidate


class ShortTrainingMixin:
    """Trains just long enough for the checks, which fit hundreds of times."""

    def _plan_search(self, shape):
        plan = super()._plan_search(shape)
        settings = replace(
            plan.brackets[0].candidates[0].settings,
            hidden_sizes=(32,),
            epochs=1,
            min_step_count=shape.row_count // 2 + 2,
        )
        bracket = Bracket((Candidate("short", settings),), max_survivor_cost=1)
        return replace(plan, brackets=(bracket,), split_count=1, use_linear_model=False)


class ShortClassifier(ShortTrainingMixin, TabularClassifier):
    pass


class ShortRegressor(ShortTrainingMixin, TabularRegressor):
    pass


@parametrize_with_checks(
    [ShortClassifier(), ShortRegressor()],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "a repeated row falls into other folds",
        "check_sample_weight_equivalence_on_sparse_data": "a repeated row falls into other folds",
    },
)
def test_estimator_check(estimator, check):
    check(estimator)
