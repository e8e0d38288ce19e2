// Carbon dioxide in the air: a trend, a season that changes slowly, and irregularities.
model MaunaLoa;

input year;
learn level(t) = gp(se() + se() * periodic(period = 1, scale = 1) + matern12());
output co2 = level(year);

train { data = "until-1995.csv"; }
