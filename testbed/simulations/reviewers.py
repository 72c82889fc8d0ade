"""Teams of reviewers who err at known rates, on cases of which some are harder than others."""

import numpy as np

from mlflow_judgekit.core.scale import PASS_FAIL
from mlflow_judgekit.stats.reviewers import agree_poorly, standing_apart

# Each case's error rates are multiplied by one of these, whose mean is 1.
_HARDNESS = (0.5, 0.5, 1.0, 2.0)
OVERLAPS = ("all", "some", "pairs")


def team_votes(rng, errors, cases, overlap, fail_rate):
    """Return the votes on the cases that several labelled. `errors` has each reviewer's rate."""
    shape = (cases, len(errors))
    truth = rng.random((cases, 1)) >= fail_rate
    chances = np.minimum(rng.choice(_HARDNESS, (cases, 1)) * np.array(errors), 0.5)
    votes = (truth ^ (rng.random(shape) < chances)).astype(np.int64)
    if overlap == "some":
        votes[rng.random(shape) < 0.3] = -1
    elif overlap == "pairs":
        votes[rng.random(shape).argsort(axis=1) >= 2] = -1
    return votes[(votes >= 0).sum(axis=1) > 1]


def error_for(kappa, fail_rate):
    """Return the error rate at which two reviewers have this kappa."""
    errors = np.linspace(0, 1, 2001)
    chances = np.minimum(np.outer(errors, _HARDNESS), 0.5)
    differ, mean = (2 * chances * (1 - chances)).mean(axis=1), chances.mean(axis=1)
    fails = fail_rate * (1 - mean) + (1 - fail_rate) * mean
    return errors[np.argmin(np.abs(1 - differ / (2 * fails * (1 - fails)) - kappa))]


def told_to_settle(kappa, reviewers, cases, overlap, fail_rate, seeds):
    rng, errors = np.random.default_rng(1), [error_for(kappa, fail_rate)] * reviewers
    teams = (team_votes(rng, errors, cases, overlap, fail_rate) for _ in range(seeds))
    return np.mean([agree_poorly(votes, np.arange(len(votes)), PASS_FAIL) for votes in teams])


def named(errors, cases, overlap, seeds, fail_rate=0.3):
    """Return how often the first reviewer is said to stand apart, any other, and anyone at all."""
    rng, found = np.random.default_rng(4), []
    for _ in range(seeds):
        votes = team_votes(rng, errors, cases, overlap, fail_rate)
        columns = {one.column for one in standing_apart(votes, np.arange(len(votes)), PASS_FAIL)}
        found.append((0 in columns, bool(columns - {0}), bool(columns)))
    return np.mean(found, axis=0)
