// A -> B -> C in a batch reactor, at four temperatures.
model Kinetics;

const R = 8.314e-3;  // kJ/(mol K)
const T_ref = 328.15;

param k1 = 0.05 in [0, inf];
param k2 = 0.05 in [0, inf];
param E1 = 50 in [0, 200];
param E2 = 50 in [0, 200];
param charge = 1 in [0, inf] per experiment;

time t from "Time (min)" = 0;
input celsius from "T (C)";
state A = charge;
state B = 0;

fn arrhenius(k, E) = k * exp(-E / R * (1 / (celsius + 273.15) - 1 / T_ref));

der(A) = -arrhenius(k1, E1) * A;
der(B) = arrhenius(k1, E1) * A - arrhenius(k2, E2) * B;

output A from "A (mol/L)";
output B from "B (mol/L)";
minimize sse(A) + sse(B);

train {
    data = "batches.csv";
    experiment = "batch";
}
