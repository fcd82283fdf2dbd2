/* For |r| up to a little past pi / 4: sin r = r + r^3 SIN_SERIES(r^2), tan r likewise, and
 * cos r = 1 + r^2 COS_SERIES(r^2). TWO_OVER_PI_BITS starts 64 bits before the point.
 *
 * Written by tools/fit_polynomials.py. */
#ifndef FG_FITS_ANGLE_H
#define FG_FITS_ANGLE_H

#if FG_BITS == 32

static const u64 TWO_OVER_PI_BITS[] = {0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0,
                                       0xdb6295993c439041, 0xfe5163abdebbc561, 0xb7246e3a424dd2e0};
#define QUARTER_PI_BITS 0xc90fdaa22168c235
static const scalar SIN_SERIES[] = {-0x1.555544p-3f, 0x1.1106d2p-7f, -0x1.9921fap-13f};
static const scalar COS_SERIES[] = {-0x1p-1f, 0x1.55554ap-5f, -0x1.6c0c1ep-10f, 0x1.99e2e6p-16f};
static const scalar TAN_SERIES[] = {0x1.555564p-2f, 0x1.110ca6p-3f, 0x1.bb02e2p-5f,
                                    0x1.5b2af2p-6f, 0x1.6abe74p-7f, -0x1.a6cd6cp-13f,
                                    0x1.281238p-8f};

#else

static const u64 TWO_OVER_PI_BITS[] = {
    0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041,
    0xfe5163abdebbc561, 0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e,
    0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b,
    0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};
#define QUARTER_PI_BITS 0xc90fdaa22168c235
static const scalar SIN_SERIES[] = {-0x1.5555555555548p-3,  0x1.111111110f6dfp-7,
                                    -0x1.a01a019bd8232p-13, 0x1.71de3541ee8bcp-19,
                                    -0x1.ae5e39a10cd46p-26, 0x1.5d857810e1a95p-33};
static const scalar COS_SERIES[] = {-0x1p-1,
                                    0x1.555555555554ap-5,
                                    -0x1.6c16c16c14e0ap-10,
                                    0x1.a01a019c5d1abp-16,
                                    -0x1.27e4f7cd65e8bp-22,
                                    0x1.1ee9c2efffd7cp-29,
                                    -0x1.8f996a5d2a309p-37};
static const scalar TAN_SERIES[] = {
    0x1.55555555554c3p-2,   0x1.111111111b389p-3,  0x1.ba1ba1b23703cp-5,   0x1.664f4a0f38e9fp-6,
    0x1.226e0753d9db6p-7,   0x1.d6dab8304a816p-9,  0x1.7d4955022ad28p-10,  0x1.388f248a73b5fp-11,
    0x1.cbb94fa617de3p-13,  0x1.2bc190cb69f3dp-13, -0x1.27e7c69db0c4bp-15, 0x1.98ef4939e305ap-14,
    -0x1.9c5ce09924c56p-15, 0x1.6f109292447c3p-16};

#endif

#endif
