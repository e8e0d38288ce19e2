// A heater, identified from its records alone.
model Heater;

input valve;
learn response(u) = lstm(8) |> dense(1);
output rise = response(valve);

train {
    data = "records.csv";
    experiment = "record";
}
