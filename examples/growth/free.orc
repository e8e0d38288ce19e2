// The same batches, with nothing said of the growth rate.
model Growth;

time t;
state X = first(X);
state S = first(S);

learn mu(s) = dense(8, softplus) |> dense(1);

der(X) = mu(S) * X;
der(S) = -mu(S) * X / 0.5;

output X, S;

train {
    data = "runs.csv";
    experiment = "run";
}
