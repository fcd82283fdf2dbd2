/* One C++ template as a plain function and as a traced loss, which gradient descent then fits. */
#include <fusegrad/fusegrad.hpp>

#include <cmath>
#include <cstdio>

template <class T> T decay(T a, T k, T t)
{
    using std::exp;
    return a * exp(-k * t);
}

int main()
try {
    std::vector<double> t, y;
    for (int i = 0; i < 100; i++) {
        t.push_back(i / 25.0);
        y.push_back(decay(2.0, 0.7, t.back()));
    }

    const fg::function loss = fg::trace<3>([](fg::expr rate, fg::expr time, fg::expr seen) {
        return fg::square(decay<fg::expr>(2, rate, time) - seen);
    });
    const fg::device device;
    const fg::tensor times(device, t), seen(device, y), slope(device, FG_F64);
    double k = 0.3;
    for (int step = 0; step < 60; step++) {
        loss.value_and_grad(FG_MEAN, {fg::tensor(k), times, seen}, nullptr, {slope});
        k -= 0.3 * slope.item();
    }
    std::printf("k = %.6f, on %s\n", k, fg_device_name(device.get()));
    return std::abs(k - 0.7) < 1e-6 ? 0 : 1;
} catch (const std::exception &e) {
    std::fprintf(stderr, "%s\n", e.what());
    return 1;
}
