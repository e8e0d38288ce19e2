// The regime of a two-phase pipe flow, from the superficial velocities in m/s.
model FlowRegime;

input gas, liquid;
learn map(log_gas, log_liquid) = dense(16, tanh) |> dense(4);
output class regime = map(log(gas), log(liquid));

train { data = "flows.csv"; }
