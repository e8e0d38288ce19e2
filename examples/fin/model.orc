// A cooling fin: its equation and its insulated tip say what no sensor measures.
model Fin;

param m = 1 in [0.1, 10];

input x;
learn profile(s in [0, 1]) = dense(12, tanh) |> dense(1);
output theta = profile(x);

fn residual(s) = diff(diff(profile(s), s), s) - m^2 * profile(s);

minimize 100 * mse(theta);
minimize mean(residual(s)^2 for s in [0, 1]);
minimize diff(profile(s), s = 1)^2;

train {
    data = "sensors.csv";
    split = none;
    points = 128;
}
