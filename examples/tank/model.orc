// A stirred tank at steady state. The rate depends on the outlet, which depends on the rate.
model Tank;

param rise = 5 in [0, inf];  // K for each mol/L that reacts

input tau from "Residence (s)", feed;
unknown c = feed in [0, inf];

learn k(c) = dense(4, tanh) |> dense(1, softplus);
equation feed - c = tau * k(c) * c;

output c;
output T = 300 + rise * (feed - c);

train {
    data = "points.csv";
    split = none;
}
