// A radical polymerisation. Radicals live for a tenth of a second, and a run lasts half a minute.
model Radicals;

const kt = 2e7;
param kd = 0.05 in [0, inf];

time t;
input monomer0, initiator0;
state monomer = monomer0 in [0, inf];
state initiator = initiator0;
state radicals = 0;

learn kp(m in [0, 3]) = dense(3, tanh) |> dense(1, softplus);

der(monomer) = -kp(monomer) * radicals * monomer;
der(initiator) = -kd * initiator;
der(radicals) = kd * initiator - kt * radicals^2;

output monomer, initiator;

train {
    data = "runs.csv";
    experiment = "run";
    split = none;
    solver = stiff();
}
