"""An exact Gaussian process: its evidence, and the gradient in the log hyperparameters."""
from functools import partial

import numpy as np
from harness.problem import ITERATIVE, Array, Draw, Plan, Problem, Trainer, Workload, spread
from peers import with_numpy

MODEL = """
    param log_length[4] = 0;
    param log_scale = 0;
    param log_noise = 0;

    input x0, x1, x2, x3;
    learn f(a, b, c, d) = gp(se(length = exp(log_length), scale = exp(log_scale)),
                             mean = 0, noise = exp(log_noise));
    output y = f(x0, x1, x2, x3);
    minimize -evidence(f);
"""
LOG_2PI = float(np.log(2 * np.pi))


def generate(draw: Draw, rows: int) -> Problem:
    rows = draw.amount(rows)
    x = draw.random.uniform(-2, 2, (rows, 4))
    y = np.sin(2 * x[:, 0]) + 0.5 * x[:, 1] * np.cos(x[:, 2]) + 0.1 * x[:, 3] ** 2
    y += draw.random.normal(0, 0.1, rows)
    weights = {"log_length": draw.random.uniform(-0.2, 0.4, 4), "log_scale": np.array(0.1),
               "log_noise": np.array(-1.5)}
    return Problem(f"{rows} rows, 4 inputs, ARD squared exponential, f64", MODEL,
                   spread("x", x) | {"y": y}, weights, Plan())


def in_lapack(problem: Problem) -> Trainer:
    from scipy.linalg import blas, lapack

    x, y = problem.vector("x"), problem.columns["y"]
    rows = len(y)
    kernel, work = (np.zeros((rows, rows), order="F") for _ in range(2))
    # Only the lower triangle is touched: these blocks of columns, from the diagonal down.
    blocks = [np.s_[first:, first:first + 64] for first in range(0, rows, 64)]

    def value_and_grad(flat: Array) -> tuple[float, Array]:
        z, log_scale, variance = x * np.exp(-flat[:4]), flat[4], np.exp(2 * flat[5])
        half, ones = log_scale - 0.5 * np.sum(z * z, axis=1), np.ones(rows)
        left, right = np.column_stack([z, half, ones]), np.column_stack([z, ones, half])
        for down, across in blocks:
            np.exp((right[across] @ left[down].T).T, out=kernel[down, across])
            work[down, across] = kernel[down, across]
        work[np.diag_indices(rows)] += variance
        _, failed = lapack.dpotrf(work, lower=True, clean=False, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("the covariance is not positive definite")
        alpha, _ = lapack.dpotrs(work, y, lower=True)
        value = 0.5 * y @ alpha + np.log(work.diagonal()).sum() + 0.5 * rows * LOG_2PI
        # With W = inverse(K) - alpha alpha', a derivative is half the sum of W * dK.
        lapack.dpotri(work, lower=True, overwrite_c=True)
        blas.dsyr(-1.0, alpha, a=work, lower=True, overwrite_a=True)
        noise = variance * work.trace()
        for block in blocks:
            work[block] *= kernel[block]
        product = blas.dsymm(1.0, work, np.column_stack([z, ones]), lower=True)
        sums = product[:, 4]
        length = sums @ (z * z) - np.sum(z * product[:, :4], axis=0)
        return value, np.array([*length, sums.sum(), noise])

    return with_numpy.trainer(problem, value_and_grad)


def in_sklearn(problem: Problem) -> Trainer:
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

    kernel = RBF(np.ones(4)) * ConstantKernel() + WhiteKernel()
    process = GaussianProcessRegressor(kernel, alpha=0, optimizer=None)
    process.fit(problem.vector("x"), problem.columns["y"])
    to_variance = np.array([1, 1, 1, 1, 2, 2])

    def value_and_grad(flat: Array) -> tuple[float, Array]:
        value, gradient = process.log_marginal_likelihood(flat * to_variance, eval_gradient=True,
                                                          clone_kernel=False)
        return -value, -gradient * to_variance

    return with_numpy.trainer(problem, value_and_grad)


def in_jax(problem: Problem) -> Trainer:
    import jax
    import jax.numpy as jnp
    from jax.scipy.linalg import cho_solve
    from peers.with_jax import Tree, trainer

    def loss(weights: Tree, x: jax.Array, y: jax.Array) -> jax.Array:
        z, identity = x * jnp.exp(-weights["log_length"]), jnp.eye(len(y))
        half = weights["log_scale"] - 0.5 * jnp.sum(z * z, axis=1)
        covariance = jnp.exp(z @ z.T + half + half[:, None])
        covariance += jnp.exp(2 * weights["log_noise"]) * identity
        # The closed-form derivative in the covariance spares differentiating the factorisation.
        fixed = jax.lax.stop_gradient(covariance)
        factor = jax.lax.linalg.cholesky(fixed, symmetrize_input=False)
        alpha = cho_solve((factor, True), y)
        slope = 0.5 * (cho_solve((factor, True), identity) - jnp.outer(alpha, alpha))
        value = 0.5 * y @ alpha + jnp.log(factor.diagonal()).sum() + 0.5 * len(y) * LOG_2PI
        return value + jnp.sum(slope * (covariance - fixed))

    return trainer(problem, jax.value_and_grad(loss), [problem.vector("x"), problem.columns["y"]])


def in_gpytorch(problem: Problem) -> Trainer:
    import gpytorch
    import torch
    from gpytorch.constraints import Positive

    class Process(gpytorch.models.ExactGP):
        def __init__(self) -> None:
            log, log_sd = Positive(torch.exp, torch.log), Positive(lambda raw: torch.exp(2 * raw))
            super().__init__(x, y, gpytorch.likelihoods.GaussianLikelihood(noise_constraint=log_sd))
            shape = gpytorch.kernels.RBFKernel(ard_num_dims=4, lengthscale_constraint=log)
            self.kernel = gpytorch.kernels.ScaleKernel(shape, outputscale_constraint=log_sd)

        def forward(self, x: torch.Tensor) -> gpytorch.distributions.MultivariateNormal:
            return gpytorch.distributions.MultivariateNormal(x.new_zeros(len(x)), self.kernel(x))

    x, y = torch.tensor(problem.vector("x")), torch.tensor(problem.columns["y"])
    process = Process().double()
    raw = [process.kernel.base_kernel.raw_lengthscale, process.kernel.raw_outputscale,
           process.likelihood.raw_noise]

    def value_and_grad(flat: Array) -> tuple[float, Array]:
        torch.nn.utils.vector_to_parameters(torch.tensor(flat), raw)
        with gpytorch.settings.fast_computations(False, False, False):
            value = -process.likelihood(process(x)).log_prob(y)
        gradient = torch.cat([part.ravel() for part in torch.autograd.grad(value, raw)])
        return value.item(), gradient.numpy()

    return with_numpy.trainer(problem, value_and_grad)


PEERS = {"scipy-lapack": in_lapack, "jax": in_jax, "scikit-learn": in_sklearn,
         "gpytorch": in_gpytorch}
WORKLOADS = [
    Workload("gp", partial(generate, rows=2000), PEERS, ITERATIVE),
    Workload("gp-small", partial(generate, rows=200), PEERS, ITERATIVE),
]
