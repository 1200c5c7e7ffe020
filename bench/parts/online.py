"""The online rules in float32, against plain scans and river."""

import numpy as np

from bench.clock import median_seconds, timed
from bench.markdown import figure, print_header, print_row
from bench.peers import online as plain
from bench.race import Twins, check, finished, print_races
from bench.tables import forecasts, log_weights
from gibbsjax import online

SHAPES = [(2_003, 5), (1_276, 34), (60_001, 16), (5_003, 300)]
ETA, ALPHA = np.float32(0.01), np.float32(0.01)
# The plain sums drift in float32, by more as the stream goes on.
TOLERANCE = 0.02


def stream(rounds, experts):
    return *(x.astype("float32") for x in forecasts(rounds, experts)), log_weights(experts, 0.5)


def rule_twins(name, parameters, shape):
    def ours(losses, logits, *parameters):
        return online.run(getattr(online, name)(*parameters), losses, prior_logits=logits).weights

    predictions, outcomes, logits = stream(*shape)
    arguments = abs(predictions - outcomes[:, None]), logits, *parameters
    gradient_in = tuple(range(1, len(arguments)))
    return Twins(ours, getattr(plain, name), arguments, gradient_in, TOLERANCE)


def forecast_twins(shape):
    def ours(predictions, outcomes, logits, eta):
        return online.forecast(online.hedge(eta), predictions, outcomes, prior_logits=logits)[:2]

    return Twins(ours, plain.forecast, (*stream(*shape), ETA), (2, 3), TOLERANCE)


def cases(shapes):
    rules = {"hedge": [ETA], "fixed_share": [ETA, ALPHA], "adahedge": [], "boa": [], "ml_poly": []}
    twins = {name: [rule_twins(name, own, x) for x in shapes] for name, own in rules.items()}
    return twins | {"forecast": [forecast_twins(shape) for shape in shapes]}


def race_river(rounds=50_000, experts=32):
    predictions, outcomes, _ = stream(rounds, experts)
    run = finished(lambda: online.forecast(online.hedge(ETA), predictions, outcomes).predictions)
    ours, first_call = timed(run)
    lists = predictions.tolist(), outcomes.tolist(), float(ETA)
    theirs, river_seconds = timed(lambda: plain.river_forecast(*lists))
    check(ours[1:], np.array(theirs[1:]))
    seconds = median_seconds({"ours": run})["ours"]
    print_header("Hedge against river", "stream", "s", "first call, s", "river, s", "speed-up")
    figures = seconds, first_call, river_seconds, river_seconds / seconds
    print_row(f"{rounds:,} x {experts}", *map(figure, figures))


def main():
    print_races("Online rules against plain scans", cases(SHAPES), ways=("jit", "grad"))
    race_river()
