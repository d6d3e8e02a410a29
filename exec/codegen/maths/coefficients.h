/* The constants of the functions that shardmill computes itself. The interpreter and generated
 * code share them, and so give the same bits. The polynomials are minimax fits, from the highest
 * power down. */
#ifndef SM_EXEC_CODEGEN_MATHS_COEFFICIENTS_H
#define SM_EXEC_CODEGEN_MATHS_COEFFICIENTS_H

/* log 2, in two parts of which the first has few enough bits to be multiplied exactly. */
#define SM_LN2_HIGH 0x1.62e4p-1F
#define SM_LN2_LOW 0x1.7f7d1cp-20F

/* Adding this to a small number rounds it to an integer, which is left in the low bits. */
#define SM_INTEGER_MAKER 0x1.8p23F

/* (exp(r) - 1 - r) / r^2 */
#define SM_EXP_TAIL 0.0013870646F, 0.008366258F, 0.041667435F, 0.16666546F, 0.49999997F

/* (log(1 + f) - f) / f^2 */
#define SM_LOG_TAIL                                                                                \
    -0.12883106F, 0.13985856F, -0.12186548F, 0.14005502F, -0.16680288F, 0.20010437F, -0.24999803F, \
        0.33333215F, -0.5F

/* erf(x) / x - 1 as a function of x^2, up to 1; and log(1 - erf(x)) from there to 4 */
#define SM_ERF_NEAR                                                                        \
    7.806903e-05F, -0.0007997853F, 0.005187162F, -0.026853347F, 0.11283579F, -0.37612626F, \
        0.12837917F
#define SM_ERF_FAR                                                                       \
    0.00018638694F, -0.0029477216F, 0.02183826F, -0.10310705F, -0.6381446F, -1.1270893F, \
        -0.0003415174F

/* The forms that tanh takes in f64. The polynomial is a Taylor series. */
#define SM_LN2_HIGH_F64 0x1.62e42feep-1
#define SM_LN2_LOW_F64 0x1.a39ef35793c76p-33
#define SM_INTEGER_MAKER_F64 0x1.8p52
#define SM_EXP_TAIL_F64                                                                    \
    1. / 6227020800, 1. / 479001600, 1. / 39916800, 1. / 3628800, 1. / 362880, 1. / 40320, \
        1. / 5040, 1. / 720, 1. / 120, 1. / 24, 1. / 6, 1. / 2

/* Stirling's series in 1 / x^2, with B the Bernoulli numbers and k from 7 down: B(2k) / 2k (2k - 1)
 * for lgamma, and B(2k) / 2k for digamma. */
#define SM_LGAMMA_SERIES \
    1. / 156, -691. / 360360, 1. / 1188, -1. / 1680, 1. / 1260, -1. / 360, 1. / 12
#define SM_DIGAMMA_SERIES 1. / 12, -691. / 32760, 1. / 132, -1. / 240, 1. / 252, -1. / 120, 1. / 12
#define SM_LOG_ROOT_TWO_PI 0.91893853320467274178

#endif
