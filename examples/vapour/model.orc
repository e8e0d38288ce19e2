// The activity of a solvent in a mixture, from its partial pressure.
model Vapour;

fn saturation(T) = exp(11.9 - 3800 / (T - 40));  // bar

input x, T;
learn log_activity(x in [0, 1]) = dense(3, tanh) |> dense(1);
let ln_gamma = log_activity(x);
output p = x * exp(ln_gamma) * saturation(T);

// The pressures span a factor of 30, and their relative error is the same throughout.
minimize mse(ln_gamma);

train {
    data = "pressures.csv";
    split = none;
}
