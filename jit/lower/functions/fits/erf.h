/* erf rounds to 1 from ERF_LIMIT on. Below it, with i = round(ERF_DENSITY x), it is a
 * polynomial in x - ERF_CENTERS[i] whose coefficient k is ERF_PIECES[16 k + i].
 * Up to 1, erf x = x + x ERF_NEAR(x^2); from there on, erf x = 1 - ERF_FAR(x - 1)^4.
 *
 * Written by tools/fit_polynomials.py. */
#ifndef FG_JIT_LOWER_FUNCTIONS_FITS_ERF_H
#define FG_JIT_LOWER_FUNCTIONS_FITS_ERF_H

#include "jit/lower/functions/builders.h"

#define ERF_LIMIT by_type(0x1.08p+2, 0x1.8p+2)
#define ERF_DENSITY by_type(0x1.e0a8cep+1, 0x1.4a740da740da7p+1)
static const fg_fit ERF_CENTERS = {
    NUMBERS(0x0p+0, 0x1.10b986p-2, 0x1.10aecap-1, 0x1.98fd02p-1, 0x1.10b892p+0, 0x1.54da08p+0,
            0x1.98fd9p+0, 0x1.dd444ep+0, 0x1.10b986p+1, 0x1.32ce84p+1, 0x1.54e476p+1, 0x1.76e9dcp+1,
            0x1.990edp+1, 0x1.bb2dbep+1, 0x1.dd44f4p+1, 0x1.ff5c2ap+1),
    NUMBERS(0x0p+0, 0x1.8c98ffd2bbdabp-2, 0x1.8cb0f98339a25p-1, 0x1.29732e6b04594p+0,
            0x1.8cb0fcbc80dbdp+0, 0x1.efcf20b2b05b8p+0, 0x1.297f22c26eefap+1, 0x1.5b1208fac3f5ep+1,
            0x1.8ca39eeecffe9p+1, 0x1.be4684d44257ep+1, 0x1.efc05d112f1cep+1, 0x1.10b297e59ecedp+2,
            0x1.297827e0c9153p+2, 0x1.424cc0c97dbep+2, 0x1.5b1a0262d3e74p+2, 0x1.73ceb2d93f4b7p+2)};
static const fg_fit ERF_PIECES = {
    NUMBERS(0x0p+0, 0x1.2c9ce6p-2, 0x1.18ea46p-1, 0x1.7b9766p-1, 0x1.bc755cp-1, 0x1.e16e32p-1,
            0x1.f3c89cp-1, 0x1.fbb63ap-1, 0x1.fead2ep-1, 0x1.ffa45p-1, 0x1.ffea4ap-1, 0x1.fffb7ep-1,
            0x1.ffff3p-1, 0x1.ffffep-1, 0x1.fffffcp-1, 0x1p+0, 0x1.20dd76p+0, 0x1.0d15b8p+0,
            0x1.b30ce2p-1, 0x1.313716p-1, 0x1.736d96p-2, 0x1.888a1ap-3, 0x1.68055p-4, 0x1.1e001cp-5,
            0x1.8ac1ccp-7, 0x1.d8f75p-9, 0x1.ebae04p-11, 0x1.bcdcaep-13, 0x1.5b533p-15,
            0x1.d700ecp-18, 0x1.158a34p-20, 0x1.1bd276p-23, -0x1.6fe05p-18, -0x1.1ea896p-2,
            -0x1.cf64fep-2, -0x1.e79cb4p-2, -0x1.8bb09cp-2, -0x1.0553aap-2, -0x1.1f97a6p-3,
            -0x1.0a99eap-4, -0x1.a48af2p-6, -0x1.1b670ep-7, -0x1.47536ep-9, -0x1.45aec6p-11,
            -0x1.1564fp-13, -0x1.97784ep-16, -0x1.028172p-18, -0x1.1b2552p-21, -0x1.81037cp-2,
            -0x1.33ea7ep-2, -0x1.f6117ep-4, 0x1.c177cep-5, 0x1.3a6a6cp-3, 0x1.4d132cp-3,
            0x1.ec9c64p-4, 0x1.1bb164p-4, 0x1.09ca1ap-5, 0x1.9d77a6p-7, 0x1.0e1bc4p-8,
            0x1.2b790cp-10, 0x1.190c12p-12, 0x1.c2a91cp-15, 0x1.35bce6p-17, 0x1.6d3a94p-20,
            -0x1.3b4eacp-10, 0x1.0efb4p-3, 0x1.75521ap-3, 0x1.172682p-3, 0x1.83715ap-5,
            -0x1.731eeep-6, -0x1.9060f6p-5, -0x1.5e3b6ep-5, -0x1.aadf12p-6, -0x1.938ea4p-7,
            -0x1.347f1ap-8, -0x1.8689a6p-10, -0x1.9bb7dep-12, -0x1.6e38bp-14, -0x1.149624p-16,
            -0x1.63b858p-19, 0x1.da85d8p-4, 0x1.3c7f86p-4, -0x1.6df018p-10, -0x1.e5896cp-5,
            -0x1.0cec0ep-4, -0x1.2ab09cp-5, -0x1.3b86eap-8, 0x1.684398p-7, 0x1.95697cp-7,
            0x1.04d88ep-7, 0x1.eb7b7cp-9, 0x1.6c342cp-10, 0x1.b699bap-12, 0x1.b4e4dap-14,
            0x1.6bf53ep-16, 0x1.feed0cp-19),
    NUMBERS(
        0x0p+0, 0x1.aa1bc2bdd25cp-2, 0x1.741eaf6713f51p-1, 0x1.cc9fdfda9e9e8p-1,
        0x1.f172d9ef9101bp-1, 0x1.fcd8363cade61p-1, 0x1.ff7b3af6a024cp-1, 0x1.ffef844b1705cp-1,
        0x1.fffe75eed47f5p-1, 0x1.ffffe48193132p-1, 0x1.fffffe8d18a38p-1, 0x1.fffffff18c1f2p-1,
        0x1.ffffffff93b69p-1, 0x1.fffffffffda8bp-1, 0x1.fffffffffff65p-1, 0x1.ffffffffffffep-1,
        0x1.20dd750429b6dp+0, 0x1.f1415fea780f4p-1, 0x1.3cf89f85a4806p-1, 0x1.2b875c5ea55bep-2,
        0x1.a2c99f0b4f664p-4, 0x1.b256d23a1c5b8p-6, 0x1.4d5fe8e88179ep-8, 0x1.7b550553a8101p-11,
        0x1.3fd6287615926p-14, 0x1.8e1d23a7fdba5p-18, 0x1.7269d322817dp-22, 0x1.f98e9517d336p-27,
        0x1.013cf1741deffp-31, 0x1.806eab563898fp-37, 0x1.ab3d22f24c976p-43, 0x1.65cdfe79ab0c3p-49,
        0x1.f81d4613acddfp-48, -0x1.812d280c8c00bp-2, -0x1.eb2bb6a0b41a7p-2, -0x1.5c06ce47d59f5p-2,
        -0x1.4478b50ad7014p-3, -0x1.a49aa6162fd53p-5, -0x1.8369d50e39a81p-7, -0x1.01237bc080255p-9,
        -0x1.ef8bb282f652p-13, -0x1.5b023753c4865p-16, -0x1.66a87aa3b1583p-20,
        -0x1.0d4417c2ceba7p-24, -0x1.2ae870c34abedp-29, -0x1.e3fe75dfc7ff6p-35,
        -0x1.21a3a348e898cp-40, -0x1.03d536cb47eb2p-46, -0x1.812746b03bc51p-2,
        -0x1.d019d0a9e36f9p-3, 0x1.531a75f5adefcp-5, 0x1.537bbc6488ba6p-3, 0x1.0965c2681a0b6p-3,
        0x1.d6ae6b925f11fp-5, 0x1.105c20c7a01bp-6, 0x1.b1353290916b4p-9, 0x1.e534087348235p-12,
        0x1.82b26b35fbebp-15, 0x1.bf99c5ca55b1dp-19, 0x1.73e7f563c97a1p-23, 0x1.c462be802028cp-28,
        0x1.8e37cfa05775cp-33, 0x1.015b855c9581p-38, 0x1.efb61a7228afdp-45, 0x1.02cd3aaf24eb1p-34,
        0x1.5aa86f1a0505ap-3, 0x1.269b040dc8319p-3, 0x1.16571d5829626p-6, -0x1.85e0d800ce7d4p-5,
        -0x1.3b987de19e981p-5, -0x1.f7e1026921f98p-7, -0x1.f59b21e3ffe82p-9, -0x1.4e95a901b641dp-11,
        -0x1.3423d4296f02dp-14, -0x1.9381f631c1d12p-18, -0x1.75b9915aaaf8dp-22,
        -0x1.f4c22f9fae68ep-27, -0x1.e12efd3e3ca61p-32, -0x1.50dfb72e9c17p-37,
        -0x1.5d27054daa9ecp-43, 0x1.ce2f2113ee6b2p-4, 0x1.561a4982d4d41p-5, -0x1.d2f119b9e4b7ep-5,
        -0x1.d80fbe3d9b99bp-5, -0x1.334648fd16ecp-7, 0x1.9d2705665cd51p-7, 0x1.310759cc76c7bp-7,
        0x1.9e13bb8b2b3fbp-9, 0x1.55efad80dd806p-11, 0x1.73bb1449d118bp-14, 0x1.16fdddaa18102p-17,
        0x1.22968287be971p-21, 0x1.af926de04e359p-26, 0x1.c6c670b6bdb8ep-31, 0x1.5a1a2d2420f96p-36,
        0x1.8316d1eba0ad3p-42, 0x1.74e0a65cc2171p-25, -0x1.9def280f04d1cp-5, -0x1.834dfbcd61cd2p-6,
        0x1.23706865e5193p-6, 0x1.1f4ae8f033e2fp-6, 0x1.17a4535b00a88p-9, -0x1.97ca284952619p-9,
        -0x1.e0fc9ee950398p-10, -0x1.07f7e39cbb916p-11, -0x1.5dd8877f83918p-14,
        -0x1.3261f2a2732aap-17, -0x1.6ae46169b7109p-21, -0x1.2cf006bdf195ep-25,
        -0x1.5d9fc8669c226p-30, -0x1.226321ec6556dp-35, -0x1.5f85b50b1b1a2p-41,
        -0x1.b82f61e508c7ep-6, -0x1.1d2f1b53a66dep-8, 0x1.341704c199f5bp-6, 0x1.0014d6d821345p-7,
        -0x1.6a752d3dcfefp-8, -0x1.121c49feec7cdp-8, -0x1.3b570c191280ep-13, 0x1.5ee477cd0b754p-11,
        0x1.3095aab3cdbdp-12, 0x1.03fdda700cd36p-14, 0x1.109cda2af30c1p-17, 0x1.7499352801ccep-21,
        0x1.5c4495715cf94p-25, 0x1.c0ece2755994dp-30, 0x1.98cb2a58d556ep-35, 0x1.0cb9b40e9dbadp-40,
        0x1.68f735d7ee068p-18, 0x1.709b778e11e28p-7, 0x1.7516401bf28b2p-10, -0x1.8e93b97bf72cp-8,
        -0x1.a7592905aaaap-10, 0x1.9b09ba4d63c3dp-10, 0x1.8b575cf0cd441p-11, -0x1.fb910bed68562p-15,
        -0x1.eb50156fb0d51p-14, -0x1.2f4cd17a8f926p-15, -0x1.8c9d86d72b2eep-18,
        -0x1.3f2345897c884p-21, -0x1.5431cba25cabep-25, -0x1.ea441eb436a42p-30,
        -0x1.ec09e400c4707p-35, -0x1.609b55f293ca7p-40, 0x1.54421c499a442p-8,
        -0x1.fee7dc99d2a5bp-14, -0x1.ff51bb1f0f1bep-9, 0x1.a7423c1705c13p-15, 0x1.abadbcb507e97p-10,
        0x1.228dc84b33a12p-13, -0x1.79ba821e04dffp-12, -0x1.88fdd52e8065fp-14,
        0x1.95b99d1c62819p-16, 0x1.0bcc9dc17e3c8p-16, 0x1.d6b0982cdb0c8p-19, 0x1.cb5c05737900ep-22,
        0x1.1b7cada62f8b8p-25, 0x1.cccea55917d83p-30, 0x1.003cd8ae1f5adp-34, 0x1.91b35ddf90d71p-40,
        0x1.00b676f5f3aa7p-13, -0x1.04deb031d8517p-9, 0x1.7045fa2d9dfc2p-12, 0x1.18559c27f6b5ep-10,
        -0x1.ca11218927fd3p-13, -0x1.5c8b4cd22afaep-12, 0x1.17f2a7af7aa64p-15,
        0x1.023904d881ffdp-14, 0x1.87eadeb4f682cp-18, -0x1.3b9023c90afaap-18,
        -0x1.bf3355f56c95ep-20, -0x1.160c103869299p-22, -0x1.96443d9dfde2ap-26,
        -0x1.791cf8441498bp-30, -0x1.d499db736c935p-35, -0x1.94a2e7edd9f9dp-40,
        -0x1.295e876f3e459p-10, 0x1.45ba0962599a5p-13, 0x1.3077de07bde9bp-11,
        -0x1.dd8c3fc9c1401p-13, -0x1.ac97488b1cb0cp-13, 0x1.821562e641232p-14,
        0x1.79c28c556af14p-15, -0x1.eaeda70894e2p-17, -0x1.e8fe73e44dfe8p-18, 0x1.61d5cb6eebbc7p-22,
        0x1.415a6038a6747p-21, 0x1.1cdab3ce25bb4p-23, 0x1.01f4969169c26p-26, 0x1.19bcd72b68975p-30,
        0x1.908da8b4f7746p-35, 0x1.847e96da34e57p-40, 0x1.54de5896e26bcp-12, 0x1.2ddbdbe687b24p-12,
        -0x1.055cd07011bd8p-13, -0x1.e691e2e9d3fc4p-14, 0x1.617840e022fbap-14,
        0x1.54102f8cfe663p-16, -0x1.72ac01f7a22a6p-16, -0x1.65a94a30ff149p-19,
        0x1.7b485d7ecd15dp-19, 0x1.132f352ba13ddp-21, -0x1.1a93a580f4536p-23,
        -0x1.cf717b1fb1251p-25, -0x1.0ef6096fb9bacp-27, -0x1.60bf99ce9811fp-31,
        -0x1.1ec48c40e4713p-35, -0x1.329e564f39dfdp-40)};
static const fg_fit ERF_NEAR = {
    NUMBERS(0x1.06eba8p-3, -0x1.81274p-2, 0x1.ce2d52p-4, -0x1.b7fec4p-6, 0x1.542fecp-8,
            -0x1.a5197ap-11, 0x1.4c5cb4p-14),
    NUMBERS(0x1.06eba8214db68p-3, -0x1.812746b0379b5p-2, 0x1.ce2f21a040bp-4, -0x1.b82ce311f6fa1p-6,
            0x1.565bccf9069a3p-8, -0x1.c02db03fa4f14p-11, 0x1.f9a2bb43b3474p-14,
            -0x1.f4ca5b33c0febp-17, 0x1.b9807a2fb9141p-20, -0x1.5c0ba4a08cdbep-23,
            0x1.d73ca2121f603p-27, -0x1.ac17d1b3b1103p-31)};
static const fg_fit ERF_FAR = {
    NUMBERS(0x1.427126p-1, -0x1.a97528p-2, 0x1.1c0a2ap-8, 0x1.9fc338p-5, -0x1.d46c08p-9,
            -0x1.76019ap-8, 0x1.8571f4p-10, -0x1.2cbfcp-15, -0x1.19226p-16),
    NUMBERS(0x1.427126547746ep-1, -0x1.a974fbfa9be5fp-2, 0x1.1ad5cbacf1fbap-8, 0x1.a0e537ae7c93fp-5,
            -0x1.082c9d08e272p-8, -0x1.432598e1c8001p-8, 0x1.9743b0a0b8632p-11,
            0x1.367fce8150532p-12, -0x1.33e030cb469b8p-14, -0x1.3ec87e36a536fp-17,
            0x1.e6413617adcdcp-19, 0x1.1eced0ec9e4a8p-22, -0x1.2f066100d74b4p-23,
            -0x1.beefcc4fa4d93p-28, 0x1.114a3e269b323p-29, 0x1.45e44d0e48eb2p-29,
            -0x1.0ca56676dba4ap-30, 0x1.858f9bd21b441p-33, -0x1.3b75ad036d328p-36,
            0x1.180e1033f9855p-40, -0x1.ac7ea0a0c0655p-46)};

#endif
