// A batch reactor whose rate law is a Gaussian process.
model Batch;

time t;
input charge;
state c = charge;

learn rate(c in [0, 3]) = gp(matern52(), inducing = 16);
der(c) = -rate(c);

output c;

train {
    data = "batches.csv";
    experiment = "batch";
}
