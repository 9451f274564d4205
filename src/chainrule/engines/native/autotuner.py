"""Chooses between one thread and several by timing both. The results are bit-identical.

On short steps several threads can be slower than one: when other processes use the cores, or when
the cores share no cache. Both conditions change over time, so the comparison is repeated.
"""

import math

TRIAL_CALL_COUNT = 3  # the first call finds sleeping cores and cold caches, so the fastest counts
# The fraction of the run time that trials of the slower mode may cost, by is_parallel. A slowdown
# of the threads shows without a trial, but their recovery does not.
TRIAL_TIME_FRACTIONS = {False: 0.03, True: 0.01}
# A stall during a trial must not postpone the next for long. The limit doubles with each trial of
# the threads that they lose.
INITIAL_DEBT_LIMIT_SECONDS = 0.002
MAX_DEBT_SECONDS = 1.0


class ThreadAutotuner:
    """Decides how to make the next native call.

    Attributes
    ----------
    is_parallel : bool
        Whether the next call should use several threads.
    remaining_trial_calls : int
        If positive, the next call is a trial and should be short.
    """

    def __init__(self) -> None:
        self.is_parallel = True
        self.remaining_trial_calls = TRIAL_CALL_COUNT
        self._seconds_per_work = {True: math.inf, False: math.inf}  # by is_parallel
        self._previous_was_parallel = True
        self._trial_debt = 0.0  # seconds lost to trials and not yet amortized
        self._debt_limit = INITIAL_DEBT_LIMIT_SECONDS

    def record_call(self, seconds: float, work: float) -> None:
        """Record that a call did ``work`` in ``seconds``, and choose the mode of the next call."""
        estimates = self._seconds_per_work
        current_estimate = estimates[self.is_parallel]
        other_estimate = estimates[not self.is_parallel]
        is_warm = self._previous_was_parallel == self.is_parallel
        self._previous_was_parallel = self.is_parallel
        was_trial = self.remaining_trial_calls > 0
        if was_trial:
            self.remaining_trial_calls -= 1
            estimates[self.is_parallel] = min(current_estimate, seconds / work)
            self._trial_debt += max(seconds - other_estimate * work, seconds / 10)
        elif is_warm:
            estimates[self.is_parallel] += (seconds / work - current_estimate) / 4
            self._trial_debt -= TRIAL_TIME_FRACTIONS[self.is_parallel] * seconds
        if self.remaining_trial_calls:
            return
        if self._trial_debt <= 0 or other_estimate == math.inf:
            self.is_parallel = not self.is_parallel
            self.remaining_trial_calls = TRIAL_CALL_COUNT
            estimates[self.is_parallel] = math.inf
            return
        was_parallel = self.is_parallel
        self.is_parallel = estimates[True] <= estimates[False]
        if self.is_parallel:
            self._debt_limit = INITIAL_DEBT_LIMIT_SECONDS
        elif was_parallel or was_trial:
            self._trial_debt = min(self._trial_debt, self._debt_limit)
            self._debt_limit = min(2 * self._debt_limit, MAX_DEBT_SECONDS)
