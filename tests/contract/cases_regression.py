import numpy as np
from contract import oracles
from contract.case import Case
from contract.oracles import under
from scipy import optimize, special, stats
from sklearn import metrics

import honesteval as he

FAMILIES = {
    "normal": ("loc", "scale"),
    "laplace": ("loc", "scale"),
    "cauchy": ("loc", "scale"),
    "student": ("loc", "scale", "df"),
    "gamma": ("concentration", "rate"),
    "nig": ("loc", "lmbda", "alpha", "beta"),
}


def frozen(family, p):
    if family == "gamma":
        return stats.gamma(p["concentration"], scale=1 / p["rate"])
    if family == "nig":
        spread = np.sqrt(p["beta"] / p["alpha"] * (1 + 1 / p["lmbda"]))
        return stats.t(2 * p["alpha"], p["loc"], spread)
    if family == "student":
        return stats.t(p["df"], p["loc"], p["scale"])
    kind = {"normal": stats.norm, "laplace": stats.laplace, "cauchy": stats.cauchy}[family]
    return kind(p["loc"], p["scale"])


def parameters(rng, family, shape):
    """Of distributions around 5, each with a variance unless it is Cauchy's."""
    ranges = {"loc": (3, 7), "df": (2.5, 9), "alpha": (1.5, 4), "concentration": (3, 8)}
    return {name: rng.uniform(*ranges.get(name, (0.6, 1.6)), shape) for name in FAMILIES[family]}


def draw(seed, family, shape=(), members=(), n=24):
    """Each input is the list of one sample's parameters, which `model` puts under their names."""
    rng = np.random.default_rng(seed)
    columns = list(parameters(rng, family, (n, *members, *shape)).values())
    return np.stack(columns, axis=-1), rng.uniform(1, 9, (n, *shape))


def named(family, x):
    return {name: x[..., index] for index, name in enumerate(FAMILIES[family])}


def model(family):
    return lambda: lambda x: named(family, x)


def errors(estimates, y):
    mse = metrics.mean_squared_error(y, estimates)
    return {
        "reg/RMSE": np.sqrt(mse),
        "reg/MSE": mse,
        "reg/MAE": metrics.mean_absolute_error(y, estimates),
        "reg/R2": metrics.r2_score(y, estimates),
    }


def fit(density, cdf, average=np.mean):
    def coverage(level):
        return average((cdf >= (1 - level) / 2) & (cdf <= (1 + level) / 2))

    return {
        "reg/NLL": average(-np.log(density)),
        "cal/QCE": np.mean([abs(coverage(p) - p) for p in np.linspace(0.05, 0.95, 15)]),
        "reg/Coverage90": coverage(0.9),
    }


def interval(low, high, y):
    missed = (low - y) * (y < low) + (y - high) * (y > high)
    width = np.mean(high - low)
    return {"reg/Width90": width, "reg/IntervalScore90": width + 20 * missed.mean()}


def single(family, estimate, shape=()):
    def oracle(sets):
        x, y = sets["test"]
        p = frozen(family, named(family, x))
        estimates = p.mean() if estimate == "mean" else p.median()
        if (family, estimate) == ("gamma", "mode"):
            estimates = (x[..., 0] - 1) / x[..., 1]
        return errors(estimates, y) | fit(p.pdf(y), p.cdf(y)) | interval(*p.interval(0.9), y)

    task = he.Regression(dist_family=family, dist_estimate=estimate)
    sets = lambda: {"test": draw(0, family, shape)}  # noqa: E731
    return Case(f"{family}-{estimate}", task, sets, oracle, model(family))


def normal_mixture_interval(x):
    def quantile(members, level):
        excess = lambda at: special.ndtr((at - members[:, 0]) / members[:, 1]).mean() - level  # noqa: E731
        return optimize.brentq(excess, -50, 50, xtol=1e-12)

    return [np.array([quantile(members, level) for members in x]) for level in (0.05, 0.95)]


def spreads(x):
    low, high = normal_mixture_interval(x)
    between = x[..., 0].var(axis=1)
    variance = between + (x[..., 1] ** 2).mean(axis=1)
    return {"variance": variance, "disagreement": between, "width": high - low}


def of_normal_members(x, y):
    p = stats.norm(x[..., 0].T, x[..., 1].T)
    return {
        **errors(x[..., 0].mean(axis=1), y),
        **fit(p.pdf(y).mean(axis=0), p.cdf(y).mean(axis=0)),
        **interval(*normal_mixture_interval(x), y),
        "ens_Variance": x[..., 0].var(axis=1).mean(),
    }


def detecting(criterion):
    def sets():
        names = ("test", "ood", "shift")
        return {name: draw(i, "normal", members=(3,), n=12) for i, name in enumerate(names)}

    def oracle(sets):
        inside, outside = spreads(sets["test"][0]), spreads(sets["ood"][0])
        found = oracles.ood(inside[criterion], outside[criterion])
        found["Width90"] = outside["width"].mean()
        found["ens_Variance"] = outside["disagreement"].mean()
        shifted = of_normal_members(*sets["shift"]) | {"severity": 2}
        return of_normal_members(*sets["test"]) | under("ood/", found) | under("shift/", shifted)

    task = he.Regression(dist_family="normal", ensemble=True, ood_criterion=criterion)
    return Case(
        f"ood-{criterion}", task, sets, oracle, model("normal"), run_options={"severity": 2}
    )


def values(shape, members=()):
    x, y = draw(1, "normal", shape, members)
    return {"test": (x[..., 0], y)}


def of_plain_members(sets):
    x, y = sets["test"]
    return errors(np.median(x, axis=1), y) | {"ens_Variance": x.var(axis=1).mean()}


CASES = [
    Case("values", he.Regression(), lambda: values((3,)), lambda sets: errors(*sets["test"])),
    Case(
        "plain-members",
        he.Regression(ensemble=True, dist_estimate="median"),
        lambda: values((2,), (4,)),
        of_plain_members,
    ),
    single("normal", "mean", (2,)),
    single("laplace", "mode"),
    single("cauchy", "median"),
    single("student", "mean"),
    single("nig", "mean"),
    *(single("gamma", estimate) for estimate in ("mean", "median", "mode")),
    *map(detecting, ("variance", "disagreement", "width")),
]
