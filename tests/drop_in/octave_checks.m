% Octave's operators on each scalar and structure, on ordinary and on bad matrices. A failed assertion ends the run.
rand("seed", 1);
for class = {"single", "double"}
  for imaginary = [0, 1i]
    for n = [1, 2, 7, 50, 333]
      a = cast(rand(n) - 0.5 + imaginary * (rand(n) - 0.5), class{1});
      b = cast(rand(n, 3), class{1});
      definite = a' * a + n * eye(n);
      is_small = @(residual, scale) assert(norm(residual, 1) <= 30 * n * eps(class{1}) * scale);
      for m = {a, definite, a + a', a + a.'}
        x = m{1} \ b;
        is_small(m{1} * x - b, norm(m{1}, 1) * norm(x, 1));
        y = b' / m{1};
        is_small(y * m{1} - b', norm(m{1}, 1) * norm(y, 1));
        inverse = inv(m{1});
        is_small(inverse * m{1} - eye(n), norm(m{1}, 1) * norm(inverse, 1));
      end
      [l, u, p] = lu([a; b']);
      is_small(l * u - p * [a; b'], norm([a; b'], 1));
      r = chol(definite);
      is_small(r' * r - definite, norm(definite, 1));
      is_small(cholinv(definite) * definite - eye(n), 10);
      assert(det(flipud(eye(n, class{1}) * (1 + 0 * a(1)))), cast((-1) ^ floor(n / 2), class{1}));
      definite(n, n) = -1;
      [~, failed] = chol(definite);
      assert(failed, n);
      a(:, n) = 0;
      [~, reciprocal_condition] = inv(a);
      assert(reciprocal_condition == 0);
    end
  end
end
disp("Octave's checks passed");
