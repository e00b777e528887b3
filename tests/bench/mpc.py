"""One step of the controller beside do-mpc and OSQP, on the same problems.

Takt's closed loop supplies the states. Each peer is set up once and warm-started, as it would be in
service, and must give the same moves.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from harness.commands import example
from harness.rows import Timing

Step = Callable[[float, float, float], float]
"""From the lag's state, the handle and the disturbance to the handle's next value."""

SAME_MOVE = 0.01


def rows(_work: Path) -> Iterator[Timing]:
    (problem,) = example("mpc_steps")
    for name, make, target in [("do-mpc", _do_mpc, 50), ("OSQP", _osqp, 2)]:
        step = make(problem)
        started = time.perf_counter()
        moves = [step(*state) for state in problem["states"]]
        peer_us = (time.perf_counter() - started) / len(moves) * 1e6
        yield Timing(
            name=f"mpc: a step, beside {name}",
            ours=problem["step_us"],
            peer=peer_us,
            unit="µs",
            higher_is_better=False,
            target=target,
        )
        yield Timing(
            name=f"mpc: largest difference from {name}'s moves",
            ours=float(np.abs(np.subtract(moves, problem["moves"])).max()),
            unit="mg",
            higher_is_better=False,
            target=SAME_MOVE,
        )


def _do_mpc(problem: dict[str, Any]) -> Step:
    # do-mpc warns of extras that it lacks, and CasADi of how do-mpc calls it.
    warnings.simplefilter("ignore")
    do_mpc = import_module("do_mpc")
    memory, limits = problem["memory"], problem["limits"]
    model = do_mpc.model.Model("discrete")
    lagged, handle, disturbance = (model.set_variable("_x", name) for name in ("x", "u", "d"))
    move = model.set_variable("_u", "move")
    model.set_rhs("x", memory * lagged + (1 - memory) * (handle + move))
    model.set_rhs("u", handle + move)
    model.set_rhs("d", disturbance)
    model.setup()

    mpc = do_mpc.controller.MPC(model)
    mpc.settings.n_horizon, mpc.settings.t_step = problem["horizon"], 1
    mpc.settings.use_terminal_bounds = True
    mpc.settings.supress_ipopt_output()
    error = (problem["gain"] * model.x["x"] + model.x["d"]) ** 2
    mpc.set_objective(lterm=error + problem["move_weight"] * model.u["move"] ** 2, mterm=error)
    mpc.set_rterm(move=0)
    mpc.bounds["lower", "_u", "move"] = -limits["max_step"]
    mpc.bounds["upper", "_u", "move"] = limits["max_step"]
    mpc.bounds["lower", "_x", "u"] = limits["min"]
    mpc.bounds["upper", "_x", "u"] = limits["max"]
    mpc.setup()
    mpc.set_initial_guess()
    return lambda x, u, d: u + float(mpc.make_step(np.array([x, u, d]))[0, 0])


def _osqp(problem: dict[str, Any]) -> Step:
    osqp, sparse = import_module("osqp"), import_module("scipy.sparse")
    size, gain, limits = problem["horizon"], problem["gain"], problem["limits"]
    ahead = np.arange(1, size + 1)
    effect = gain * (1 - problem["memory"] ** np.maximum(ahead[:, None] - ahead + 1, 0))
    hessian = effect.T @ effect + problem["move_weight"] * np.eye(size)
    bounded = np.vstack([np.eye(size), np.tri(size)])
    is_sum = np.repeat([0.0, 1.0], size)
    low = np.repeat([-limits["max_step"], limits["min"]], size)
    high = np.repeat([limits["max_step"], limits["max"]], size)
    left = gain * problem["memory"] ** ahead
    to_gradient = effect.T @ np.column_stack([left, gain - left, np.ones(size)])

    solver = osqp.OSQP()
    solver.setup(
        sparse.csc_matrix(np.triu(hessian)),
        np.zeros(size),
        sparse.csc_matrix(bounded),
        low,
        high,
        verbose=False,
        eps_abs=1e-5,
        eps_rel=1e-5,
    )

    def step(x: float, u: float, d: float) -> float:
        solver.update(q=to_gradient @ (x, u, d), l=low - u * is_sum, u=high - u * is_sum)
        return u + float(solver.solve(raise_error=False).x[0])

    return step
