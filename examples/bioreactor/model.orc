// Fed-batch reactor: the balances are known, the growth rate is not.
model Bioreactor;

const S_in = 10;
param Y = 0.5 in [0.1, 1];

time t;
input F from "Feed (L/h)";
state X = first(X);
state S = first(S);
state V = 1;

learn mu(s in [0, 16]) = dense(8, tanh) |> dense(1)
    where increasing(s), bounded(0, 2), mu(0) == 0;

der(X) = mu(S) * X - F / V * X;
der(S) = -mu(S) * X / Y + F / V * (S_in - S);
der(V) = F;

output X, S;
minimize mse(X) + mse(S) + 1e-5 * l2(mu);

train {
    data = "runs.csv";
    experiment = "run";
}
