// A Lyapunov function for a damped pendulum, with a proof that it falls along every motion.
model Pendulum;

const damping = 0.5;

learn V(angle in [-2, 2], speed in [-2, 2]) = dense(12, tanh) |> dense(1)
    where positive_definite;

fn rate(x, v) = diff(V(x, v), x) * v + diff(V(x, v), v) * (-sin(x) - damping * v);

require rate(x, v) <= -0.01 * (x^2 + v^2) for x in [-2, 2], v in [-2, 2];
