param k = 1;
output y = k * x;
