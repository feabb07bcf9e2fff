//go:build !purego

#include "textflag.h"
#include "avx2_amd64.h"

// The AVX2 steps of decoding. Each works on eight values in Y0, so that a kernel can chain them.

// LAYOUT prepares FIELDS8 for fields of DX bits that start at bit R8. It overwrites AX, Y0 and Y1.
#define LAYOUT \
	IOTA(X1, Y1)                  \
	BROADCAST(DX, X0, Y0)         \
	VPMULLW Y0, Y1, Y1            \
	BROADCAST(R8, X0, Y0)         \
	VPADDD  Y0, Y1, Y1            \ // each field's first bit
	CONSTANT($7, X0, Y0)          \
	VPAND   Y0, Y1, Y9            \
	VPSRLD  $3, Y1, Y8            \
	VPSHUFD $0, Y8, Y0            \
	VPSUBD  Y0, Y8, Y8            \ // its first byte, counted from that of its half
	CONSTANT($0x01010101, X0, Y0) \
	VPMULLD Y0, Y8, Y8            \
	CONSTANT($0x03020100, X0, Y0) \
	VPADDD  Y0, Y8, Y8            \ // its four bytes
	MOVL    $-1, AX               \
	BZHIL   DX, AX, AX            \
	BROADCAST(AX, X10, Y10)       \
	LEAQ    (R8)(DX*4), R8        \
	SHRQ    $3, R8

// FIELDS8 takes the next DX bytes of SI. Each half of the vector loads its own four fields,
// and so reads up to 16 bytes beyond them.
#define FIELDS8 \
	VMOVDQU     (SI), X0               \
	VINSERTI128 $1, (SI)(R8*1), Y0, Y0 \
	VPSHUFB     Y8, Y0, Y0             \
	VPSRLVD     Y9, Y0, Y0             \
	VPAND       Y10, Y0, Y0            \
	ADDQ        DX, SI

// EXPAND8 sets the lanes of Y1 that the mask in AX names to the next values of R10, which BX counts,
// and the others to Y5. R9 points to the expansions.
#define EXPAND8 \
	SHLL      $5, AX              \
	VMOVDQU   (R9)(AX*1), Y2      \
	VPERMD    (R10)(BX*4), Y2, Y1 \
	VBLENDVPS Y2, Y5, Y1, Y1      \
	POPCNTL   AX, AX              \
	ADDQ      AX, BX

// PATCHED8 takes codes above Y4 for escapes. They are narrow, so a signed comparison does.
#define PATCHED8 \
	FIELDS8              \
	VPCMPGTD  Y4, Y0, Y1 \
	VMOVMSKPS Y1, AX     \
	EXPAND8              \
	VPADDD    Y1, Y0, Y0

// SUMS8 keeps the total in Y6. Only one addition waits for the previous vector.
#define SUMS8 \
	VPSLLDQ    $4, Y0, Y1        \
	VPADDD     Y0, Y1, Y1        \
	VPSLLDQ    $8, Y1, Y2        \
	VPADDD     Y2, Y1, Y1        \ // sums within each half
	VPSHUFD    $0xff, Y1, Y2     \ // each half's total
	VPERM2I128 $0x01, Y2, Y2, Y3 \
	VPSUBD     Y0, Y1, Y1        \
	VPADDD     Y6, Y3, Y0        \
	VPBLENDD   $0xf0, Y0, Y6, Y0 \ // what precedes each half
	VPADDD     Y0, Y1, Y0        \
	VPADDD     Y2, Y3, Y3        \
	VPADDD     Y3, Y6, Y6

// REPEAT stores what STEP gives, until CX values, a multiple of 16, are at DI.
#define REPEAT(loop, STEP) \
loop:                  \
	STEP               \
	VMOVDQU Y0, (DI)   \
	STEP               \
	VMOVDQU Y0, 32(DI) \
	ADDQ    $64, DI    \
	SUBQ    $16, CX    \
	JNZ     loop

#define UNPACKED8 \
	FIELDS8 \
	VPADDD Y5, Y0, Y0

// Unlike bitpack's kernels, this starts at any bit and adds a base.
TEXT ·unpackVector(SB), NOSPLIT, $0-44
	MOVQ         dst+0(FP), DI
	MOVQ         n+8(FP), CX
	MOVQ         src+16(FP), SI
	MOVQ         bit+24(FP), R8
	MOVQ         width+32(FP), DX
	VBROADCASTSS base+40(FP), Y5
	LAYOUT
	REPEAT(loop, UNPACKED8)
	VZEROUPPER
	RET

TEXT ·unpackPatchedVector(SB), NOSPLIT, $0-64
	MOVQ         dst+0(FP), DI
	MOVQ         n+8(FP), CX
	MOVQ         src+16(FP), SI
	MOVQ         bit+24(FP), R8
	MOVQ         width+32(FP), DX
	VBROADCASTSS base+40(FP), Y5
	MOVL         escape+44(FP), AX
	MOVQ         highs+48(FP), R10
	DECL         AX
	BROADCAST(AX, X4, Y4)
	LEAQ         ·expansions(SB), R9
	XORL         BX, BX
	LAYOUT
	REPEAT(loop, PATCHED8)
	MOVQ         BX, used+56(FP)
	VZEROUPPER
	RET

#define SPREAD8 \
	MOVBLZX (SI), AX \
	INCQ    SI       \
	EXPAND8          \
	VMOVDQA Y1, Y0

TEXT ·spreadVector(SB), NOSPLIT, $0-48
	MOVQ         dst+0(FP), DI
	MOVQ         n+8(FP), CX
	MOVQ         bitmap+16(FP), SI
	MOVQ         values+24(FP), R10
	VBROADCASTSS common+32(FP), Y5
	LEAQ         ·expansions(SB), R9
	XORL         BX, BX
	REPEAT(loop, SPREAD8)
	MOVQ         BX, used+40(FP)
	VZEROUPPER
	RET

#define STEPS8 \
	VMOVDQU (SI), Y0 \
	ADDQ    $32, SI  \
	SUMS8

TEXT ·runningSumsVector(SB), NOSPLIT, $0-28
	MOVQ         steps+0(FP), DI
	MOVQ         DI, SI
	MOVQ         n+8(FP), CX
	VBROADCASTSS sum+16(FP), Y6
	REPEAT(loop, STEPS8)
	VMOVD        X6, AX
	MOVL         AX, total+24(FP)
	VZEROUPPER
	RET
