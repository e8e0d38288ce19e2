// Baker's yeast in fed batch, with overflow to ethanol. It is purely mechanistic.
model Yeast;

const S_in = 100;
param qS_max = 1.5 in [0, inf];
param qO_max = 0.26 in [0, inf];
param qE_max = 0.2 in [0, inf];
param K_S = 0.5 in [0, inf];
param K_E = 0.2 in [0, inf];
param K_I = 10 in [0, inf];
param Y_ox = 0.49 in [0, 1];
param Y_red = 0.05 in [0, 1];
param Y_E = 0.6 in [0, 1];
param death = 0.01 in [0, inf];

time t;
input F;
state X = first(X);
state S = first(S);
state E = first(E);
state V = 1;

let uptake = qS_max * S / (K_S + S) * K_I / (K_I + E);
let capacity = qO_max / 0.4 * K_I / (K_I + E);
let oxidised = uptake * capacity / (uptake + capacity);
let fermented = uptake - oxidised;
let on_ethanol = qE_max * E / (K_E + E) * (capacity - oxidised) / capacity;
let D = F / V;

der(X) = (Y_ox * oxidised + Y_red * fermented + Y_E * on_ethanol - death - D) * X;
der(S) = -uptake * X + D * (S_in - S);
der(E) = (0.48 * fermented - on_ethanol) * X - D * E;
der(V) = F;

output X, S, E;

train {
    experiment = "run";
}
