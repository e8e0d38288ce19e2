// An indicator's colour follows the pH, which follows from the base that was added.
model Titration;

const acid = 0.1;  // mol/L of acetic acid
const Ka = 10^-4.76;
const Kw = 1e-14;

input base from "NaOH (mol/L)";
unknown h = 1e-7 in [0, 1];
equation h + base = Kw / h + acid * Ka / (Ka + h);
let pH = -log10(h);

learn colour(pH) = dense(3, tanh) |> dense(1);
output absorbance = colour(pH);

train {
    data = "titration.csv";
    split = none;
}
