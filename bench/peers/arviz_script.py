"""What a user of ArviZ would run in place of `gibbsjax weigh FILE --values log-density`."""

import sys

import arviz
import pandas as pd

from bench.peers.loo_results import loo_result

table = pd.read_csv(sys.argv[1]).clip(lower=-700)  # ArviZ cannot take a density of 0.
print(arviz.compare({name: loo_result(table[name].to_numpy()) for name in table}))
