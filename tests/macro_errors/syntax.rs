ml_oracle::oracle! {
    model Decay;
    param rate = 1
    input x;
}

ml_oracle::oracle! {
    param k = 1;
    output y = k;
}

ml_oracle::oracle! {
    model Twice;
    param k = 1;
    input k;
    output y = k;
}

fn main() {}
