param k = 1 per experiment;
time t;
input u;
learn f(u) = dense(2, tanh) |> dense(1) where increasing(u);
output y = k * t + f(u);
train { data = "seed.csv"; experiment = "run"; ensemble = 2; }
